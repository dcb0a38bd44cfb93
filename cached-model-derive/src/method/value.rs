//! Finds the type that is cached: the `T` of a `Result`, or the whole return type.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{GenericArgument, Ident, PathArguments, Signature, Type, parse_quote};

use crate::types::{bare, first_argument, is_named, mentions};

pub fn value_type(output: &Type, signature: &Signature) -> TokenStream {
    if let (true, Some(value)) = (is_named(output, &["Result"]), first_argument(output)) {
        return value.to_token_stream();
    }
    // Only the compiler can tell whether a name is an alias of `Result`.
    let Some(probed) = without_parameters(output, signature) else {
        return output.to_token_stream();
    };
    let is_result = quote! {{
        #[allow(unused_imports)]
        use ::cached_model::__private::fallbacks::*;
        ::cached_model::__private::ReturnProbe::<#probed>::IS_RESULT
    }};
    quote_spanned!(output.span()=> <#output as ::cached_model::__private::Returns<#is_result>>::Value)
}

/// `Alias<()>` for `Alias<T>`, since a constant cannot mention type parameters. `None` if the type is no alias.
fn without_parameters(output: &Type, signature: &Signature) -> Option<Type> {
    // The parameters of the `impl` block are out of sight, but they are single letters as a rule.
    let is_parameter = |ident: &Ident| {
        matches!(ident.to_string().as_bytes(), [b'A'..=b'Z'])
            || signature.generics.type_params().any(|parameter| parameter.ident == *ident)
    };
    let Type::Path(mut path) = bare(output).clone() else {
        return None;
    };
    if let PathArguments::AngleBracketed(arguments) = &mut path.path.segments.last_mut()?.arguments {
        for argument in &mut arguments.args {
            if let GenericArgument::Type(ty) = argument
                && mentions(ty.to_token_stream(), &is_parameter)
            {
                *ty = parse_quote!(());
            }
        }
    }
    // A name that takes arguments, as in `R<u8>`, is no parameter.
    let mut unknown = path.clone();
    if !unknown.path.segments.last()?.arguments.is_none() {
        unknown.path.segments.pop();
    }
    (!mentions(unknown.to_token_stream(), &is_parameter)).then_some(Type::Path(path))
}
