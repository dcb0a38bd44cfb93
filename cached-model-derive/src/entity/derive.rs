//! `#[derive(CachedModel)]` on a `Model`, a `ModelEx` or a `Relation` enum.
//!
//! `#[sea_orm::model]` copies the derive to both structs, and leaves relation fields on `ModelEx` only.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Data, DataEnum, DataStruct, DeriveInput, Field, Ident, LitStr, Type};

use super::attributes::{self, Link, sea_orm};
use super::expand;
use crate::errors::Errors;
use crate::types::{bare, first_argument, is_named};

const OTHER_SIDE: &str = ": move it to the child's side of this one";

pub fn derive(item: &DeriveInput) -> TokenStream {
    let mut errors = Errors::default();
    if let Some(link) = Link::parse(&item.attrs, &mut Errors::default()) {
        link.refuse(&mut errors, ", not on the whole type: move it to the relation");
    }
    if let (Data::Enum(_), Some(span)) = (&item.data, attributes::timestamps(&item.attrs, &mut Errors::default())) {
        errors.at(Ident::new("timestamps", span), "this option is for the model: move it to `struct Model`");
    }
    let expansion = match &item.data {
        Data::Struct(model) if item.ident == "Model" || item.ident == "ModelEx" => on_model(item, model, &mut errors),
        Data::Enum(relations) => on_relations(&item.ident, relations, &mut errors),
        _ => {
            errors.at(&item.ident, "derive `CachedModel` on a SeaORM `Model` or on its `Relation` enum");
            TokenStream::new()
        }
    };
    quote!(#errors #expansion)
}

fn on_model(item: &DeriveInput, model: &DataStruct, errors: &mut Errors) -> TokenStream {
    let name = &item.ident;
    let entity = quote!(Entity);
    let is_copy = name == "ModelEx";
    let is_compact = sea_orm(&item.attrs, "compact_model").is_some();
    let mut declarations = Vec::new();
    if !is_copy {
        declarations.push(expand::watch(&entity, attributes::timestamps(&item.attrs, errors)));
    }
    for field in &model.fields {
        let is_relation = is_named(&field.ty, &["BelongsTo", "HasOne", "HasMany"]);
        if is_copy && !is_relation {
            continue;
        }
        match Link::parse(&field.attrs, errors) {
            Some(link) if is_relation => declarations.extend(on_field(field, &link, is_compact, errors)),
            Some(link) => link.refuse(errors, ", not on a column: move it to the relation"),
            None => {}
        }
    }
    let write = expand::write_fields(model.fields.iter().filter_map(|field| field.ident.as_ref()));
    let primary_key = model.fields.iter().filter(|field| sea_orm(&field.attrs, "primary_key").is_some());
    let primary_key: Vec<&Ident> = primary_key.filter_map(|field| field.ident.as_ref()).collect();
    // The expanded format names its primary key in an enum instead.
    let record = if primary_key.is_empty() {
        expand::record_by_columns(&name.to_token_stream(), &write)
    } else {
        expand::record_by_fields(name, &primary_key, &write)
    };
    let registration = expand::register(&declarations);
    quote!(#record #registration)
}

fn on_field(field: &Field, link: &Link, is_compact: bool, errors: &mut Errors) -> Option<TokenStream> {
    let owns = is_named(&field.ty, &["HasMany"]) || sea_orm(&field.attrs, "has_one").is_some();
    if owns {
        link.refuse(errors, OTHER_SIDE);
        return None;
    }
    let mut parent = first_argument(&field.ty)?;
    if is_named(parent, &["Option"]) {
        parent = first_argument(parent)?;
    }
    let named = sea_orm(&field.attrs, "relation_enum").flatten();
    let relation = match named.or_else(|| module_of(parent).filter(|_| !is_compact)) {
        Some(name) => {
            let variant = errors.keep(attributes::variant(&name))?;
            expand::relation(&quote!(Relation::#variant))
        }
        None => quote!(<Entity as ::cached_model::__private::Related<#parent>>::to()),
    };
    Some(expand::link(&quote!(Entity), parent, &relation, link))
}

/// SeaORM names a relation after the module of its target.
fn module_of(entity: &Type) -> Option<LitStr> {
    let Type::Path(entity) = bare(entity) else {
        return None;
    };
    let module = &entity.path.segments.iter().rev().take(2).next_back()?.ident;
    Some(LitStr::new(&module.to_string(), module.span()))
}

fn on_relations(name: &Ident, relations: &DataEnum, errors: &mut Errors) -> TokenStream {
    let mut declarations = Vec::new();
    for variant in &relations.variants {
        let Some(link) = Link::parse(&variant.attrs, errors) else {
            continue;
        };
        let Some(parent) = sea_orm(&variant.attrs, "belongs_to").flatten() else {
            let owns = ["has_many", "has_one"].iter().any(|kind| sea_orm(&variant.attrs, kind).is_some());
            link.refuse(
                errors,
                if owns { OTHER_SIDE } else { ": for a hand-written `def`, use `cached_model::watch!`" },
            );
            continue;
        };
        let variant = &variant.ident;
        let relation = expand::relation(&quote!(#name::#variant));
        if let Some(parent) = errors.keep(parent.parse::<Type>()) {
            declarations.push(expand::link(&quote!(Entity), &parent, &relation, &link));
        }
    }
    expand::register(&declarations)
}
