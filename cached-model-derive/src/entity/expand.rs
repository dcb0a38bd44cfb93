//! Writes an entity's declarations and its `Record` implementation.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Ident, Type};

use super::attributes::{Link, Touch};

pub fn register(declarations: &[TokenStream]) -> TokenStream {
    if declarations.is_empty() {
        return TokenStream::new();
    }
    quote! {
        ::cached_model::__private::inventory::submit! {
            ::cached_model::__private::Declaration(|registry| { #(#declarations)* })
        }
    }
}

pub fn watch(entity: &TokenStream, timestamps: Option<Span>) -> TokenStream {
    let stamp = timestamps.map(|span| {
        let column = column(entity, &Ident::new("UpdatedAt", span));
        quote!(registry.stamp::<#entity>(#column);)
    });
    quote!(registry.watch::<#entity>(); #stamp)
}

pub fn relation(variant: &TokenStream) -> TokenStream {
    quote!(::cached_model::__private::RelationTrait::def(&#variant))
}

pub fn link(child: &TokenStream, parent: &Type, relation: &TokenStream, link: &Link) -> TokenStream {
    let parent = quote!(#parent);
    let touches = link.touches.iter().map(|Touch { column: version, on_insert, on_update, on_delete }| {
        let version = match version {
            Some(version) => {
                let version = column(&parent, version);
                quote!(::core::option::Option::Some(#version))
            }
            None => quote!(::core::option::Option::None),
        };
        let events =
            quote!(::cached_model::__private::Events { insert: #on_insert, update: #on_update, delete: #on_delete });
        quote!(registry.touch::<#child, #parent>(&#relation, #version, #events);)
    });
    let counters = link.counters.iter().map(|counter| {
        let Some(counter) = counter else { return quote!(registry.count_in_store::<#child, #parent>(&#relation);) };
        let counter = column(&parent, counter);
        quote!(registry.count::<#child, #parent>(&#relation, #counter);)
    });
    quote!(#(#touches)* #(#counters)*)
}

fn column(entity: &TokenStream, variant: &Ident) -> TokenStream {
    quote_spanned!(variant.span()=> <#entity as ::cached_model::__private::EntityTrait>::Column::#variant)
}

/// Puts every field in a key, those that SeaORM ignores included.
pub fn write_fields<'a>(fields: impl Iterator<Item = &'a Ident>) -> TokenStream {
    quote! {
        use ::cached_model::__private::fallbacks::*;
        #((&&&::cached_model::__private::Field(&self.#fields)).write_key(key);)*
    }
}

/// For a model whose fields are out of sight.
pub fn write_columns() -> TokenStream {
    quote!(key.columns_of(self);)
}

pub fn record_by_fields(model: &Ident, primary_key: &[&Ident], write: &TokenStream) -> TokenStream {
    quote! {
        #[automatically_derived]
        impl ::cached_model::Record for #model {
            fn __table(&self) -> ::cached_model::__private::TableName {
                ::cached_model::__private::table_of::<Entity>()
            }
            fn __primary_key(&self) -> ::std::vec::Vec<::cached_model::__private::Value> {
                ::std::vec![#(::core::convert::Into::into(::core::clone::Clone::clone(&self.#primary_key))),*]
            }
            #[inline]
            fn __write_primary_key(&self, key: &mut ::cached_model::__private::KeyWriter) {
                #(key.column(&self.#primary_key);)*
            }
            fn __write_fields(&self, key: &mut ::cached_model::__private::KeyWriter) {
                #write
            }
        }
    }
}

pub fn record_by_columns(model: &TokenStream, write: &TokenStream) -> TokenStream {
    quote! {
        #[automatically_derived]
        impl ::cached_model::Record for #model {
            fn __table(&self) -> ::cached_model::__private::TableName {
                ::cached_model::__private::table_of::<<Self as ::cached_model::__private::ModelTrait>::Entity>()
            }
            fn __primary_key(&self) -> ::std::vec::Vec<::cached_model::__private::Value> {
                ::cached_model::__private::primary_key_of(self)
            }
            fn __write_fields(&self, key: &mut ::cached_model::__private::KeyWriter) {
                #write
            }
        }
    }
}
