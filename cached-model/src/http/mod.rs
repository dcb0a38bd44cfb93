//! Responses that expire themselves when the models behind them change. Needs the `http` feature.
//!
//! [`ResponseCache`] is a tower layer that records a handler's reads as those of a cached method are recorded.
//! [`Validators`] gives `ETag` and `Last-Modified` to handlers that do not use it.

mod audience;
mod body;
mod control;
mod layer;
mod release;
mod request;
mod route;
mod stamp;
mod stored;
mod validators;

pub use body::ResponseBody;
pub use layer::{CachedService, ResponseCache};
pub use validators::Validators;
