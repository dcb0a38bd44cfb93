//! Every kind of store, and the harness that the tests of faults, stampedes and limits share.

pub mod conformance;
mod connecting;
pub mod load;
pub mod meter;
pub mod site;
pub mod worker;
