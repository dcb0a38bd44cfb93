//! The options inside `#[cached(..)]`.

use std::time::Duration;

use proc_macro2::TokenStream;
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, Parser};
use syn::{Ident, Lit, LitStr, Path, Token, bracketed, parenthesized, token};

use super::tags::TagTemplate;
use crate::errors::Errors;

#[derive(Default)]
pub enum Ttl {
    #[default]
    Default,
    Never,
    After(Duration),
}

#[derive(Default)]
pub struct Options {
    pub ttl: Ttl,
    pub stale: Duration,
    pub key: Vec<Ident>,
    pub version: Option<Lit>,
    pub skip: Vec<Ident>,
    pub manual: Option<Path>,
    pub tags: Vec<TagTemplate>,
    pub reads: Vec<Path>,
    /// False if a mistake kept the options after it from being read.
    pub is_whole: bool,
}

impl Options {
    pub fn parse(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut options = Self::default();
        let mut seen = Vec::new();
        let parser = syn::meta::parser(|meta| {
            let name = meta.path.require_ident()?.to_string();
            if seen.contains(&name) {
                errors.at(&meta.path, format!("`{name}` is given twice: keep one"));
            }
            options.set(&name, &meta, errors)?;
            seen.push(name);
            Ok(())
        });
        let parsed = parser.parse2(tokens);
        options.is_whole = errors.keep(parsed).is_some();
        if let (Some(manual), false) = (&options.manual, options.key.is_empty()) {
            errors.at(manual, "a `manual` entry has no version columns: remove `key` or `manual`");
        }
        options
    }

    fn set(&mut self, name: &str, meta: &ParseNestedMeta, errors: &mut Errors) -> syn::Result<()> {
        match name {
            "ttl" => self.ttl = errors.keep(ttl(&string(meta, "ttl = \"1h\"")?)).unwrap_or_default(),
            "stale" => {
                let text = string(meta, "stale = \"30s\"")?;
                self.stale = errors.keep(duration(&text, "\"30s\" or \"2 min\"")).unwrap_or_default();
            }
            // The compiler suggests this spelling when it corrects a field's name.
            "key" if meta.input.peek2(Ident) => self.key.push(meta.value()?.parse()?),
            "key" => {
                for text in strings(meta, "key = \"updated_at\"")? {
                    self.key.extend(errors.keep(columns(&text)).into_iter().flatten());
                }
            }
            "tags" => {
                for text in strings(meta, "tags = [\"board:{name}\"]")? {
                    self.tags.extend(errors.keep(TagTemplate::parse(&text)));
                }
            }
            "version" => self.version = Some(meta.value()?.parse()?),
            "skip" => self.skip = list(meta, "skip(argument)")?,
            "reads" => self.reads = list(meta, "reads(order::Entity)")?,
            "manual" => self.manual = Some(meta.path.clone()),
            _ => {
                return Err(syn::Error::new_spanned(
                    &meta.path,
                    format!(
                        "unknown option `{name}`: write `ttl`, `key`, `version`, `skip`, `reads`, \
                         `tags`, `stale` or `manual`"
                    ),
                ));
            }
        }
        Ok(())
    }
}

fn string(meta: &ParseNestedMeta, example: &str) -> syn::Result<LitStr> {
    let text = meta.value().and_then(<LitStr as Parse>::parse);
    text.map_err(|error| syn::Error::new(error.span(), format!("write a string, as in `{example}`")))
}

/// One string, or several in brackets.
fn strings(meta: &ParseNestedMeta, example: &str) -> syn::Result<Vec<LitStr>> {
    if !meta.input.peek2(token::Bracket) {
        return Ok(vec![string(meta, example)?]);
    }
    let (value, content);
    value = meta.value()?;
    bracketed!(content in value);
    Ok(content.parse_terminated(<LitStr as Parse>::parse, Token![,])?.into_iter().collect())
}

fn list<T: Parse>(meta: &ParseNestedMeta, example: &str) -> syn::Result<Vec<T>> {
    if !meta.input.peek(token::Paren) {
        return Err(meta.error(format!("write a list in parentheses, as in `{example}`")));
    }
    let content;
    parenthesized!(content in meta.input);
    Ok(content.parse_terminated(T::parse, Token![,])?.into_iter().collect())
}

fn ttl(text: &LitStr) -> syn::Result<Ttl> {
    if text.value().trim().eq_ignore_ascii_case("never") {
        return Ok(Ttl::Never);
    }
    duration(text, "\"1h\", \"90 min\" or \"never\"").map(Ttl::After)
}

fn duration(text: &LitStr, examples: &str) -> syn::Result<Duration> {
    let written = text.value();
    // `M` is months and `m` minutes, so only words lose their capitals.
    let parsed = humantime::parse_duration(written.trim())
        .or_else(|_| humantime::parse_duration(&written.trim().to_lowercase()));
    match parsed {
        Ok(duration) if duration >= Duration::from_millis(1) => Ok(duration),
        _ => Err(syn::Error::new(
            text.span(),
            format!("{written:?} is not a duration of 1 ms or more: write {examples}"),
        )),
    }
}

fn columns(text: &LitStr) -> syn::Result<Vec<Ident>> {
    let field = |name: &str| {
        let name = name.trim();
        let mut ident: Ident =
            syn::parse_str(name).or_else(|_| syn::parse_str(&format!("r#{name}"))).map_err(|_| {
                let message = format!("{name:?} is not a field name: write `key = \"updated_at\"`");
                syn::Error::new(text.span(), message)
            })?;
        ident.set_span(text.span());
        Ok(ident)
    };
    text.value().split(',').map(field).collect()
}
