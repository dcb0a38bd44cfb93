//! Keeps the meaning of a body that `macro_rules!` wrote.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::{Expr, Lit};

/// The compiler ignores the invisible brackets around a `$value:expr` once they have passed through an
/// attribute, and would read `2 * $value` as `2 * 1 + 2`. This makes them parentheses.
pub fn made_visible(tokens: TokenStream) -> TokenStream {
    let visible = |token| {
        let TokenTree::Group(group) = token else {
            return token;
        };
        let inside = made_visible(group.stream());
        if group.delimiter() == Delimiter::None && has_loose_operator(&inside) {
            return Group::new(Delimiter::Parenthesis, inside).into();
        }
        let mut same = Group::new(group.delimiter(), inside);
        same.set_span(group.span());
        same.into()
    };
    tokens.into_iter().map(visible).collect()
}

fn has_loose_operator(tokens: &TokenStream) -> bool {
    let is_operation = matches!(
        syn::parse2(tokens.clone()),
        Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_) | Expr::Reference(_) | Expr::Unary(_))
    );
    is_operation && syn::parse2::<Lit>(tokens.clone()).is_err()
}
