//! Checks a function's signature and gives each parameter its role.

use quote::{ToTokens, format_ident};
use syn::{FnArg, Generics, Ident, ImplItemFn, Pat, PatType, ReceiverKind, ReturnType, Safety, Type, WherePredicate};

use super::options::Options;
use crate::errors::Errors;
use crate::types::{bare, is_named, last_segment, mentions};

const HANDLES: [&str; 2] = ["CachedDb", "CachedTransaction"];
const PLAIN_CONNECTIONS: [&str; 4] = ["DatabaseConnection", "DbConn", "DatabaseTransaction", "DatabaseExecutor"];
const CONNECTION_TRAITS: [&str; 4] = ["ConnectionTrait", "CachedConnection", "TransactionTrait", "StreamTrait"];
/// What an argument called `db` may be, other than a connection.
const DATABASE_NAMES: [&str; 8] = ["str", "String", "u8", "u16", "u32", "i32", "i64", "usize"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Connection,
    Keyed,
    Skipped,
}

pub struct Parameter<'a> {
    pub written: &'a PatType,
    /// The parameter's own name, or one made up for a pattern.
    pub name: Ident,
    pub role: Role,
}

pub struct Function<'a> {
    pub item: &'a ImplItemFn,
    pub parameters: Vec<Parameter<'a>>,
}

impl<'a> Function<'a> {
    pub fn check(item: &'a ImplItemFn, options: &Options, errors: &mut Errors) -> Self {
        let mut function = Self { item, parameters: Vec::new() };
        for (index, input) in item.sig.inputs.iter().enumerate() {
            match input {
                FnArg::Receiver(receiver) if matches!(receiver.kind, ReceiverKind::Reference(_, _, None)) => {}
                FnArg::Receiver(receiver) => {
                    errors.at(receiver, "a cached method takes `&self`: a hit does not run the body");
                }
                FnArg::Typed(written) => function.add(index, written, options, errors),
            }
        }
        function.check_kind(errors);
        function.check_options(options, errors);
        function
    }

    pub fn connection(&self) -> Option<&Parameter<'a>> {
        self.parameters.iter().find(|parameter| parameter.role == Role::Connection)
    }

    fn add(&mut self, index: usize, written: &'a PatType, options: &Options, errors: &mut Errors) {
        let name = match &*written.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}", span = proc_macro2::Span::mixed_site()),
        };
        let (reference, target) = match bare(&written.ty) {
            Type::Reference(reference) => (Some(reference), bare(&reference.elem)),
            ty => (None, ty),
        };
        let role = if is_named(target, &PLAIN_CONNECTIONS) {
            let message =
                "the cache cannot see what a plain connection reads: take `&CachedDb` or `&impl ConnectionTrait`";
            errors.at(target, message);
            Role::Skipped
        } else if is_connection(&name, target, &self.item.sig.generics) {
            let borrowed = reference.is_some_and(|reference| {
                reference.mutability.is_none() && reference.lifetime.as_ref().is_none_or(|life| life.ident != "static")
            });
            if !borrowed {
                errors.at(&written.ty, "take the connection by plain reference, as in `db: &CachedDb`");
            } else if self.connection().is_some() {
                errors.at(written, "a cached method takes one connection: remove this one");
            } else if self.item.sig.asyncness.is_none() {
                errors.at(self.item.sig.fn_token, "a cached method with a connection is `async fn`");
            }
            Role::Connection
        } else if options.skip.contains(&name) {
            Role::Skipped
        } else {
            if reference.is_some_and(|reference| reference.mutability.is_some()) {
                errors.at(&written.ty, "a hit would not change this argument: take it by `&` or by value");
            }
            Role::Keyed
        };
        self.parameters.push(Parameter { written, name, role });
    }

    fn check_kind(&self, errors: &mut Errors) {
        let signature = &self.item.sig;
        if let Some(constness) = signature.constness {
            errors.at(constness, "a cached function cannot be `const`: remove it");
        }
        if let Safety::Unsafe(token) = signature.safety {
            errors.at(token, "a cached function cannot be `unsafe`: remove it");
        }
        match &signature.output {
            ReturnType::Default => errors.at(&signature.ident, "there is nothing to cache: return a value"),
            ReturnType::Type(_, ty) if matches!(bare(ty), Type::Reference(_) | Type::ImplTrait(_)) => {
                errors.at(ty, "a cached value is owned and has a named type, such as `String` or `Arc<T>`");
            }
            ReturnType::Type(..) => {}
        }
    }

    fn check_options(&self, options: &Options, errors: &mut Errors) {
        let has_self = self.item.sig.receiver().is_some();
        let is_parameter = |name: &Ident| self.parameters.iter().any(|parameter| parameter.name == *name);
        for name in options.skip.iter().filter(|name| !is_parameter(name)) {
            errors.at(name, format!("there is no argument `{name}`: name one of this function's arguments"));
        }
        for name in options.tags.iter().flat_map(|tag| tag.roots()) {
            if !(is_parameter(name) || has_self && name == "self") {
                errors.at(name, format!("there is no argument `{name}`: a tag holds arguments and fields of `self`"));
            }
        }
        if let (Some(column), false) = (options.key.first(), has_self) {
            errors.at(column, "`key` names columns of `self`: take `&self` or remove `key`");
        }
        if self.connection().is_none() {
            let message = "this option needs a connection: add `db: &CachedDb`";
            if let Some(entity) = options.reads.first() {
                errors.at(entity, message);
            }
            if let Some(tag) = options.tags.first() {
                errors.at(tag.format_args(), message);
            }
        }
    }
}

fn is_connection(name: &Ident, target: &Type, generics: &Generics) -> bool {
    let names_a_trait = |tokens| mentions(tokens, &|ident| CONNECTION_TRAITS.iter().any(|name| ident == name));
    if let Type::ImplTrait(bounds) = target {
        return names_a_trait(bounds.to_token_stream());
    }
    let Some(segment) = last_segment(target) else {
        return false;
    };
    let bounded = generics
        .type_params()
        .any(|parameter| parameter.ident == segment.ident && names_a_trait(parameter.bounds.to_token_stream()));
    let bounded_later = generics.where_clause.iter().flat_map(|clause| &clause.predicates).any(|predicate| {
        matches!(predicate, WherePredicate::Type(predicate)
            if is_named(&predicate.bounded_ty, &[&segment.ident.to_string()])
                && names_a_trait(predicate.bounds.to_token_stream()))
    });
    // An alias hides the type, so the usual name counts too.
    let aliased = name == "db" && !is_named(target, &DATABASE_NAMES);
    is_named(target, &HANDLES) || bounded || bounded_later || aliased
}
