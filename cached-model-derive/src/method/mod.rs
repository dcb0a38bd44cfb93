//! `#[cached]`.

mod expand;
mod fields;
mod options;
mod signature;
mod tags;

use proc_macro2::TokenStream;
use quote::quote;
use syn::ImplItemFn;

use crate::errors::Errors;
use options::Options;
use signature::Function;

pub fn cached(options: TokenStream, function: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let Ok(item) = syn::parse2::<ImplItemFn>(function.clone()) else {
        let first = function.clone().into_iter().next();
        errors.at(first, "`#[cached]` goes on a method or function that has a body");
        return quote!(#errors #function);
    };
    let options = Options::parse(options, &mut errors);
    let checked = Function::check(&item, &options, &mut errors);
    if errors.is_empty() {
        expand::function(&checked, &options)
    } else {
        // The function stays, so its callers report nothing more.
        quote!(#errors #function)
    }
}
