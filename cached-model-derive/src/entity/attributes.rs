//! Parses `#[touch]`, `#[counter_cache]` and `#[cached_model]`, and reads SeaORM's own attributes.

use heck::ToUpperCamelCase;
use proc_macro2::TokenTree;
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Ident, LitStr, Meta};

use crate::errors::Errors;

pub struct Touch {
    /// A variant of the parent's `Column`.
    pub column: Option<Ident>,
    pub on_insert: bool,
    pub on_update: bool,
    pub on_delete: bool,
}

/// What a relation does to its parent.
pub struct Link<'a> {
    /// The first of our attributes, for errors.
    pub attribute: &'a Attribute,
    pub touches: Vec<Touch>,
    /// `None` for a count in the store.
    pub counters: Vec<Option<Ident>>,
}

impl<'a> Link<'a> {
    pub fn parse(attributes: &'a [Attribute], errors: &mut Errors) -> Option<Self> {
        let attribute = named(attributes, "touch").chain(named(attributes, "counter_cache")).next()?;
        let touches = named(attributes, "touch").filter_map(|attribute| errors.keep(touch(attribute))).collect();
        let counters =
            named(attributes, "counter_cache").filter_map(|attribute| errors.keep(counter(attribute))).collect();
        Some(Self { attribute, touches, counters })
    }

    pub fn refuse(&self, errors: &mut Errors, why: &str) {
        let name = self.attribute.path().get_ident().map(Ident::to_string).unwrap_or_default();
        errors.at(self.attribute.path(), format!("`#[{name}]` goes on a `belongs_to` relation{why}"));
    }
}

fn touch(attribute: &Attribute) -> syn::Result<Touch> {
    let mut touch = Touch { column: None, on_insert: true, on_update: true, on_delete: true };
    if matches!(attribute.meta, Meta::Path(_)) {
        return Ok(touch);
    }
    attribute.parse_nested_meta(|meta| {
        if meta.path.is_ident("column") {
            touch.column = Some(column(&meta)?);
            return Ok(());
        }
        if !meta.path.is_ident("on") {
            return Err(meta.error("unknown option: write `column = \"...\"` or `on(insert, update, delete)`"));
        }
        (touch.on_insert, touch.on_update, touch.on_delete) = (false, false, false);
        meta.parse_nested_meta(|event| {
            match event.path.require_ident()?.to_string().as_str() {
                "insert" => touch.on_insert = true,
                "update" => touch.on_update = true,
                "delete" => touch.on_delete = true,
                _ => return Err(event.error("unknown event: write `insert`, `update` or `delete`")),
            }
            Ok(())
        })
    })?;
    Ok(touch)
}

fn counter(attribute: &Attribute) -> syn::Result<Option<Ident>> {
    const ADVICE: &str =
        "name the parent's column: `#[counter_cache(column = \"comments_count\")]`, or write `store` to have none";
    let mut found = None;
    if matches!(attribute.meta, Meta::List(_)) {
        attribute.parse_nested_meta(|meta| {
            found = match meta.path.get_ident().filter(|_| found.is_none()) {
                Some(name) if name == "column" => Some(Some(column(&meta)?)),
                Some(name) if name == "store" => Some(None),
                _ => return Err(meta.error(ADVICE)),
            };
            Ok(())
        })?;
    }
    found.ok_or_else(|| syn::Error::new_spanned(attribute.path(), ADVICE))
}

fn column(meta: &ParseNestedMeta) -> syn::Result<Ident> {
    variant(&meta.value()?.parse()?)
}

/// The enum variant that SeaORM makes of a name.
pub fn variant(name: &LitStr) -> syn::Result<Ident> {
    LitStr::new(&name.value().to_upper_camel_case(), name.span())
        .parse()
        .map_err(|_| syn::Error::new(name.span(), "write the name of a field, such as \"updated_at\""))
}

/// The span of `timestamps` in `#[cached_model(timestamps)]`.
pub fn timestamps(attributes: &[Attribute], errors: &mut Errors) -> Option<proc_macro2::Span> {
    let mut found = None;
    for attribute in named(attributes, "cached_model") {
        errors.keep(attribute.parse_nested_meta(|meta| {
            let name = meta.path.get_ident().filter(|name| *name == "timestamps");
            found = Some(name.ok_or_else(|| meta.error("unknown option: write `timestamps`"))?.span());
            Ok(())
        }));
    }
    found
}

/// `#[sea_orm(name)]` gives `Some(None)`, and `#[sea_orm(name = "text")]` the text.
pub fn sea_orm(attributes: &[Attribute], name: &str) -> Option<Option<LitStr>> {
    named(attributes, "sea_orm").find_map(|attribute| {
        let tokens = attribute.meta.require_list().ok()?.tokens.clone();
        let mut rest =
            tokens.into_iter().skip_while(|token| !matches!(token, TokenTree::Ident(ident) if ident == name));
        rest.next()?;
        Some(rest.nth(1).and_then(|text| syn::parse2(text.into()).ok()))
    })
}

fn named<'a>(attributes: &'a [Attribute], name: &'a str) -> impl Iterator<Item = &'a Attribute> {
    attributes.iter().filter(move |attribute| attribute.path().is_ident(name))
}
