//! `watch!`: the derive's declarations, written apart from the entities.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Attribute, Ident, Path, Token, Type, braced, token};

use super::attributes::{self, Link};
use super::expand;
use crate::errors::Errors;

pub struct Entities(Punctuated<Entity, Token![,]>);

/// `post::Entity { #[touch] User => user::Entity }`
struct Entity {
    attributes: Vec<Attribute>,
    path: Path,
    relations: Punctuated<Relation, Token![,]>,
}

struct Relation {
    attributes: Vec<Attribute>,
    variant: Ident,
    parent: Type,
}

pub fn watch(entities: &Entities) -> TokenStream {
    let mut errors = Errors::default();
    let mut declarations = Vec::new();
    let mut records = Vec::new();
    for entity in &entities.0 {
        let path = entity.path.to_token_stream();
        let advice = "an entity takes `#[cached_model(timestamps)]`, and its relations go in braces after it";
        refuse_others(&entity.attributes, &["cached_model"], advice, &mut errors);
        declarations.push(expand::watch(&path, attributes::timestamps(&entity.attributes, &mut errors)));
        records.push(expand::record_by_columns(&entity.sibling("Model"), &expand::write_columns()));
        for Relation { attributes, variant, parent } in &entity.relations {
            let advice = "a relation takes `#[touch]` and `#[counter_cache(..)]`";
            refuse_others(attributes, &["touch", "counter_cache"], advice, &mut errors);
            let Some(link) = Link::parse(attributes, &mut errors) else {
                errors.at(variant, "this relation declares nothing: add `#[touch]` or `#[counter_cache(..)]`");
                continue;
            };
            let relations = entity.sibling("Relation");
            declarations.push(expand::link(&path, parent, &expand::relation(&quote!(#relations::#variant)), &link));
        }
    }
    let registration = expand::register(&declarations);
    quote!(#errors #(#records)* #registration)
}

/// The compiler never sees these attributes, so a misspelt or misplaced one would do nothing, in silence.
fn refuse_others(attributes: &[Attribute], known: &[&str], advice: &str, errors: &mut Errors) {
    for path in attributes.iter().map(Attribute::path) {
        if !(path.is_ident("doc") || known.iter().any(|name| path.is_ident(name))) {
            errors.at(path, format!("`watch!` does not take this attribute here: {advice}"));
        }
    }
}

impl Entity {
    fn sibling(&self, name: &str) -> TokenStream {
        let mut path = self.path.clone();
        if let Some(last) = path.segments.last_mut() {
            last.ident = Ident::new(name, last.ident.span());
        }
        path.into_token_stream()
    }
}

impl Parse for Entities {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        Punctuated::parse_terminated(input).map(Self)
    }
}

impl Parse for Entity {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let path = input.call(Path::parse_mod_style)?;
        if path.segments.last().is_none_or(|last| last.ident != "Entity") {
            return Err(syn::Error::new_spanned(path, "name the entity in its module, as in `post::Entity`"));
        }
        let mut relations = Punctuated::new();
        if input.peek(token::Brace) {
            let content;
            braced!(content in input);
            relations = Punctuated::parse_terminated(&content)?;
        }
        Ok(Self { attributes, path, relations })
    }
}

impl Parse for Relation {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let variant = input.parse()?;
        input
            .parse::<Token![=>]>()
            .map_err(|error| syn::Error::new(error.span(), "name the parent, as in `User => user::Entity`"))?;
        Ok(Self { attributes, variant, parent: input.parse()? })
    }
}
