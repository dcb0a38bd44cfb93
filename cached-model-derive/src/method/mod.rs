//! `#[cached]`.

mod expand;
mod fields;
mod groups;
mod options;
mod signature;
mod tags;
mod value;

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
    let mut fatal = Errors::default();
    let checked = Function::check(&item, &options, &mut fatal);
    // The function stays, with its sibling where possible, so that its callers report nothing more.
    let kept = if fatal.is_empty() && options.is_whole { expand::function(&checked, &options) } else { function };
    quote!(#errors #fatal #kept)
}
