//! Tag templates such as `"friends:{self.id}"`.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::{Expr, Ident, LitStr};

pub struct TagTemplate {
    format: LitStr,
    values: Vec<Expr>,
}

impl TagTemplate {
    pub fn parse(text: &LitStr) -> syn::Result<Self> {
        let mistake = || {
            let message = "write an argument or a field in braces, as in \"board:{name}\" or \"user:{self.id}\"";
            syn::Error::new(text.span(), message)
        };
        let written = text.value();
        let (mut format, mut values, mut rest) = (String::new(), Vec::new(), written.as_str());
        while let Some(brace) = rest.find(['{', '}']) {
            format.push_str(&rest[..brace]);
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                format.push_str(&rest[..2]);
                rest = &rest[2..];
                continue;
            }
            let (inside, after) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).ok_or_else(mistake)?;
            let (value, style) = inside.split_once(':').unwrap_or((inside, ""));
            let value: Expr = LitStr::new(value, text.span()).parse().map_err(|_| mistake())?;
            root(&value).ok_or_else(mistake)?;
            values.push(value);
            format.extend(["{:", style, "}"]);
            rest = after;
        }
        format.push_str(rest);
        Ok(Self { format: LitStr::new(&format, text.span()), values })
    }

    /// The arguments that the template reads, `self` among them.
    pub fn roots(&self) -> impl Iterator<Item = &Ident> {
        self.values.iter().filter_map(root)
    }

    pub fn format_args(&self) -> TokenStream {
        let Self { format, values } = self;
        quote_spanned!(format.span()=> ::core::format_args!(#format #(, #values)*))
    }
}

fn root(value: &Expr) -> Option<&Ident> {
    match value {
        Expr::Path(path) => path.path.get_ident(),
        Expr::Field(field) => root(&field.base),
        _ => None,
    }
}
