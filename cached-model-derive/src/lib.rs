//! The macros of `cached-model`. Use them through that crate, which documents them.
//!
//! Each macro parses, checks, then expands. The expansion describes; the runtime decides.

mod entity;
mod errors;
mod method;
mod types;

use proc_macro::TokenStream;

#[allow(missing_docs, reason = "documented where it is re-exported")]
#[proc_macro_attribute]
pub fn cached(options: TokenStream, function: TokenStream) -> TokenStream {
    method::cached(options.into(), function.into()).into()
}

#[allow(missing_docs, reason = "documented where it is re-exported")]
#[proc_macro_derive(CachedModel, attributes(touch, counter_cache, cached_model))]
pub fn cached_model(item: TokenStream) -> TokenStream {
    entity::derive(&syn::parse_macro_input!(item)).into()
}

#[allow(missing_docs, reason = "documented where it is re-exported")]
#[proc_macro]
pub fn watch(entities: TokenStream) -> TokenStream {
    entity::watch(&syn::parse_macro_input!(entities)).into()
}
