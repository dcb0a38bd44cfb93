//! Tests through the public API, in one program so that they build once and share their servers.

#[macro_use]
mod support;

mod cases;
mod counters;
mod faults;
mod http;
mod limits;
mod lists;
mod macros;
mod observing;
mod patterns;
mod pregeneration;
mod processes;
mod property;
mod stampede;
mod stores;
mod triggers;
mod writes;
