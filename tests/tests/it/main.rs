//! Tests through the public API, in one program so that they build once and share their servers.

#[macro_use]
mod support;
mod counters;
mod http;
mod lists;
mod macros;
mod pregeneration;
mod writes;
