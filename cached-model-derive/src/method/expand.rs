//! Writes the function and its `_cache` sibling.

use std::time::Duration;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    FnArg, GenericParam, Ident, Lifetime, Receiver, ReceiverKind, ReturnType, Signature, Type, parse_quote,
    parse_quote_spanned,
};

use super::options::{Options, Ttl};
use super::signature::{Function, Parameter, Role};
use super::value::value_type;
use super::{fields, groups};
use crate::types::{bare, last_segment, mentions};

pub fn function(function: &Function, options: &Options) -> TokenStream {
    let item = function.item;
    let (attributes, visibility, name) = (&item.attrs, &item.vis, &item.sig.ident);
    let ReturnType::Type(_, output) = &item.sig.output else {
        return item.to_token_stream();
    };
    let value = value_type(output, &item.sig);
    let entry = entry(function, options, output, &value);
    let signature = outer_signature(function);
    let sibling = sibling_signature(function, &signature, output, &value);

    let sibling_name = &sibling.ident;
    let arguments = function.parameters.iter().map(|parameter| &parameter.name);
    let generics = item.sig.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let described = match item.sig.receiver() {
        Some(receiver) => {
            let this = receiver.self_token;
            quote!(#this.#sibling_name::<#(#generics),*>(#(#arguments),*))
        }
        // Nothing tells a free function from an associated one, so the sibling has no known path.
        None => entry.clone(),
    };
    let fetch = fetch(&described, &value, &item.sig);
    let inherited =
        attributes.iter().filter(|attribute| ["cfg", "allow"].iter().any(|name| attribute.path().is_ident(name)));
    let summary = format!("The cache entry of `{name}` for these arguments.");
    let has_underscore = function.parameters.iter().any(|parameter| parameter.name.to_string().starts_with('_'));
    let allowance = has_underscore.then(|| quote!(#[allow(clippy::used_underscore_binding)]));
    quote! {
        #allowance
        #(#attributes)*
        #visibility #signature {
            #fetch
        }

        #[doc = #summary]
        #[allow(dead_code)]
        #[inline]
        #allowance
        #(#inherited)*
        #visibility #sibling {
            #entry
        }
    }
}

/// Every token is placed at the value's type, so that a type that cannot be cached is one error, there.
fn fetch(entry: &TokenStream, value: &TokenStream, signature: &Signature) -> TokenStream {
    let at = Span::mixed_site().located_at(value.span());
    let fetched = match signature.asyncness {
        Some(_) => quote_spanned!(at=> ::cached_model::__private::fetch(entry).await),
        None => quote_spanned!(at=> ::cached_model::__private::fetch_sync(entry)),
    };
    quote_spanned!(at=> let entry = #entry; #fetched)
}

/// The block that describes one call and wraps the body.
fn entry(function: &Function, options: &Options, output: &Type, value: &TokenStream) -> TokenStream {
    let item = function.item;
    let call = Ident::new("call", Span::mixed_site());
    let method = method(function, options);
    let source = match function.connection() {
        Some(connection) => {
            let name = &connection.name;
            quote_spanned!(connection.written.ty.span()=> ::cached_model::__private::source(#name))
        }
        None => quote!(::cached_model::__private::process_source()),
    };
    let start = match item.sig.receiver() {
        Some(receiver) => {
            let this = receiver.self_token;
            quote_spanned!(this.span=> ::cached_model::__private::Call::on_record(#this, &#method, #source))
        }
        None => quote!(::cached_model::__private::Call::in_function(|| (), &#method, #source)),
    };
    let arguments = function.parameters.iter().filter(|parameter| parameter.role == Role::Keyed).map(|parameter| {
        let name = &parameter.name;
        let is_unnamed = mentions(parameter.written.ty.to_token_stream(), &|ident| ident == "impl");
        let unnamed = is_unnamed.then(|| quote!(#call.type_of(&#name);));
        // With the type in full, an error is reported there.
        let ty = if is_unnamed { quote!(_) } else { parameter.written.ty.to_token_stream() };
        quote_spanned! {name.span()=>
            #call.argument::<#ty>(&#name, ::cached_model::__private::Probe(&#name).is_plain());
            #unnamed
        }
    });
    let types = generic_types(function);
    let constants = item.sig.generics.const_params().map(|parameter| &parameter.ident);
    let tags = options.tags.iter().map(|tag| tag.format_args());
    let versions = versions(function, options, &call);
    let patterns = function.parameters.iter().filter(|parameter| !is_plain_name(parameter.written)).map(|parameter| {
        let (pattern, name) = (&parameter.written.pat, &parameter.name);
        quote!(let #pattern = #name;)
    });
    // A guard that the body never names must still be held while it runs.
    let skipped = function.parameters.iter().filter(|parameter| parameter.role == Role::Skipped);
    let held = skipped.map(|Parameter { name, .. }| quote!(let _ = &#name;));
    let statements = &item.block.stmts;
    let statements = groups::made_visible(quote!(#(#statements)*));
    let statements = quote!(#(#held)* #(#patterns)* #statements);
    let body = if item.sig.asyncness.is_some() {
        // An async block takes its type from its first `return`, so the body is coerced and checked as in a function.
        let typed = quote!(if let ::core::option::Option::Some(#call) = ::core::option::Option::None::<#output> { return #call; });
        let block = quote_spanned!(item.block.span()=> { #typed #statements });
        quote!(::cached_model::__private::boxed_later(move || async move #block))
    } else {
        let block = quote_spanned!(item.block.span()=> { #statements });
        quote!(::cached_model::__private::called_later::<#output, _>(move || #block))
    };
    let kind = entry_type(&item.sig);
    quote! {{
        #[allow(unused_imports)]
        use ::cached_model::__private::fallbacks::*;
        let mut #call = #start;
        #(#arguments)*
        #(#call.type_argument::<#types>();)*
        #(#call.argument(&#constants, true);)*
        #call.end_arguments();
        #(#call.tag(#tags);)*
        #versions
        ::cached_model::#kind::<#value, _>::new(#call, #body)
    }}
}

fn method(function: &Function, options: &Options) -> TokenStream {
    let item = function.item;
    let name = syn::ext::IdentExt::unraw(&item.sig.ident).to_string();
    let (signature, block, version, reads) = (&item.sig, &item.block, &options.version, &options.reads);
    let tags = options.tags.iter().map(|tag| tag.format_args());
    let ttl = match options.ttl {
        Ttl::Default => quote!(::cached_model::__private::Ttl::Default),
        Ttl::Never => quote!(::cached_model::__private::Ttl::Never),
        Ttl::After(ttl) => {
            let ttl = duration(ttl);
            quote!(::cached_model::__private::Ttl::After(#ttl))
        }
    };
    let (stale, manual) = (duration(options.stale), options.manual.is_some());
    let meaning = quote!(#signature #block #version #ttl #manual #(#reads)* #(#tags)*);
    let fingerprint = proc_macro2::Literal::u64_unsuffixed(xxhash_rust::xxh3::xxh3_64(meaning.to_string().as_bytes()));
    quote! {
        const {
            ::cached_model::__private::Method::new(
                #name, #fingerprint, #ttl, #stale, #manual,
                &[#(::cached_model::__private::table_of::<#reads>),*],
            )
        }
    }
}

fn duration(duration: Duration) -> TokenStream {
    let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
    quote!(::core::time::Duration::from_millis(#millis))
}

/// Adds the `key` columns and the fields that the body reads.
fn versions(function: &Function, options: &Options, call: &Ident) -> Option<TokenStream> {
    let this = function.item.sig.receiver().filter(|_| options.manual.is_none())?.self_token;
    let read = fields::read_by(function.item.block.to_token_stream());
    let everything = read.is_none().then(|| quote!(#call.all_fields();));
    let read = read.iter().flatten().filter(|field| !options.key.contains(field));
    let fields = options.key.iter().chain(read);
    Some(quote! {
        #((&&&::cached_model::__private::Field(&#this.#fields)).write_key(#call.key());)*
        #everything
    })
}

/// The signature as written, with plain parameter names and the connection's bound.
fn outer_signature(function: &Function) -> Signature {
    let mut signature = function.item.sig.clone();
    let mut bounded = None;
    let typed = signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    });
    for (typed, parameter) in typed.zip(&function.parameters) {
        let name = &parameter.name;
        *typed.pat = parse_quote!(#name);
        if let (Role::Connection, Type::Reference(reference)) = (parameter.role, bare(&typed.ty)) {
            let (lifetime, target) = (&reference.lifetime, bare(&reference.elem));
            if let Type::ImplTrait(bounds) = target {
                *typed.ty =
                    parse_quote_spanned!(typed.ty.span()=> &#lifetime (#bounds + ::cached_model::CachedConnection));
            } else {
                bounded = connection_parameter(function);
                if bounded.is_none() {
                    *typed.ty = parse_quote!(&#lifetime #target);
                }
            }
        }
    }
    if let Some(parameter) = bounded {
        // Beside the user's own bounds, or clippy reports them as split.
        let generics = &mut signature.generics;
        let inline = generics.type_params_mut().find(|inline| inline.ident == *parameter && !inline.bounds.is_empty());
        if let Some(inline) = inline {
            inline.bounds.push(parse_quote!(::cached_model::CachedConnection));
        } else {
            let name = Ident::new(&parameter.to_string(), parameter.span().resolved_at(Span::call_site()));
            generics.make_where_clause().predicates.push(parse_quote!(#name: ::cached_model::CachedConnection));
        }
    }
    signature
}

fn sibling_signature(function: &Function, outer: &Signature, output: &Type, value: &TokenStream) -> Signature {
    let mut signature = outer.clone();
    let lifetime = Lifetime::new("'cached_entry", Span::call_site());
    signature.ident = format_ident!("{}_cache", outer.ident);
    signature.asyncness = None;
    signature.generics.params.insert(0, parse_quote!(#lifetime));
    let mut roles = function.parameters.iter().map(|parameter| parameter.role);
    // The entry borrows `self` and the connection.
    let borrows = signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Receiver(Receiver { kind: ReceiverKind::Reference(_, life, _), .. }) => Some(life),
        FnArg::Receiver(_) => None,
        FnArg::Typed(typed) => match (roles.next(), &mut *typed.ty) {
            (Some(Role::Connection), Type::Reference(reference)) => Some(&mut reference.lifetime),
            _ => None,
        },
    });
    for borrow in borrows {
        match borrow {
            Some(named) if named.ident != "_" => {
                signature.generics.make_where_clause().predicates.push(parse_quote!(#named: #lifetime));
            }
            _ => *borrow = Some(lifetime.clone()),
        }
    }
    let kind = entry_type(outer);
    signature.output =
        parse_quote!(-> ::cached_model::#kind<#lifetime, #value, impl ::core::future::Future<Output = #output>>);
    signature
}

fn entry_type(signature: &Signature) -> Ident {
    format_ident!("{}", if signature.asyncness.is_some() { "Entry" } else { "SyncEntry" })
}

/// The `C` of `db: &C`.
fn connection_parameter<'a>(function: &Function<'a>) -> Option<&'a Ident> {
    let Type::Reference(reference) = bare(&function.connection()?.written.ty) else {
        return None;
    };
    let name = &last_segment(&reference.elem)?.ident;
    function.item.sig.generics.type_params().map(|parameter| &parameter.ident).find(|ident| *ident == name)
}

/// The type parameters that tell one call from another.
fn generic_types<'a>(function: &Function<'a>) -> impl Iterator<Item = &'a Ident> {
    let connection = connection_parameter(function);
    let names = function.item.sig.generics.type_params().map(|parameter| &parameter.ident);
    names.filter(move |name| Some(*name) != connection)
}

fn is_plain_name(parameter: &syn::PatType) -> bool {
    matches!(&*parameter.pat, syn::Pat::Ident(name) if name.mutability.is_none() && name.by_ref.is_none() && name.subpat.is_none())
}
