//! Finds the fields of `self` that a body reads. It walks tokens, so it sees into macro calls.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

/// SeaORM methods that read only the primary key, which every key holds.
const KEY_ONLY_METHODS: [&str; 2] = ["find_related", "find_linked"];

/// The fields read, or `None` when `self` escapes and any of them may be.
pub fn read_by(body: TokenStream) -> Option<Vec<Ident>> {
    let mut fields = Vec::new();
    collect(body, &mut fields)?;
    Some(fields)
}

fn collect(tokens: TokenStream, fields: &mut Vec<Ident>) -> Option<()> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    for (index, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => collect(group.stream(), fields)?,
            // `format!("{self:?}")`
            TokenTree::Literal(text) if text.to_string().contains("{self") => return None,
            // An item inside the body has a `self` of its own.
            TokenTree::Ident(ident) if ident == "impl" || ident == "trait" => return None,
            TokenTree::Ident(ident) if ident == "self" => match &tokens[index + 1..] {
                rest if starts_with_path_separator(rest) => {}
                [TokenTree::Punct(dot), TokenTree::Ident(member), rest @ ..] if dot.as_char() == '.' => {
                    if member == "await" || is_call(rest) {
                        KEY_ONLY_METHODS.iter().find(|name| member == name)?;
                    } else if !fields.contains(member) {
                        fields.push(member.clone());
                    }
                }
                _ => return None,
            },
            _ => {}
        }
    }
    Some(())
}

fn is_call(rest: &[TokenTree]) -> bool {
    let arguments =
        |token: &TokenTree| matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis);
    rest.first().is_some_and(arguments) || starts_with_path_separator(rest)
}

fn starts_with_path_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Punct(a), TokenTree::Punct(b), ..] if a.as_char() == ':' && b.as_char() == ':')
}

#[cfg(test)]
mod tests {
    use quote::quote;

    fn read(body: proc_macro2::TokenStream) -> Option<Vec<String>> {
        super::read_by(body).map(|fields| fields.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn lists_fields_in_and_out_of_macros() {
        let body = quote!(format!("{}", self.name.len()) + self.bio + self::helper(self.name));
        assert_eq!(read(body), Some(vec!["name".into(), "bio".into()]));
        assert_eq!(read(quote!(self.find_related(Post).count(db))), Some(vec![]));
    }

    #[test]
    fn any_other_use_of_self_reads_everything() {
        for body in [
            quote!(helper(self)),
            quote!(self.helper()),
            quote!(self.helper::<u8>()),
            quote!(format!("{self:?}")),
            quote!(let Self { name, .. } = self;),
        ] {
            assert_eq!(read(body), None);
        }
    }
}
