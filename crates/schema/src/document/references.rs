//! Finds what a reference points to. Nothing is fetched.

use logitbox_sdk::prelude::*;
use percent_encoding::percent_decode_str;
use referencing::{Draft, Registry, Resolver, Retrieve, Uri};

const BASE: &str = "json-schema:///";

/// The keyword of the stand-in for a document that would have to be fetched.
const UNFETCHED: &str = "x-logitbox-unfetched";

/// The base of a subschema's references, and the resources through which it was reached.
#[derive(Clone)]
pub struct Scope<'a> {
    root: &'a Value,
    resolver: Option<Resolver<'a>>,
    pub draft: Draft,
}

/// What a schema's references need beyond a pointer from its root.
#[derive(Default, Clone, Copy)]
pub struct Needs {
    has_reference: bool,
    uris: bool,
    pub dynamic_scope: bool,
}

impl Needs {
    pub fn of(root: &Value) -> Self {
        Self::below(root, true)
    }

    fn below(value: &Value, is_root: bool) -> Self {
        let is_pointer = |target: &str| target == "#" || target.starts_with("#/");
        let (mut needs, mut has_base) = (Self::default(), false);
        for (name, member) in value.as_object().into_iter().flatten() {
            match (name.as_str(), member.as_str()) {
                ("$ref", Some(target)) => {
                    (needs.has_reference, needs.uris) = (true, needs.uris || !is_pointer(target));
                }
                ("$dynamicRef" | "$recursiveRef", Some(_)) => needs.dynamic_scope = true,
                ("$id" | "id", Some(id)) => has_base |= !is_root && !id.starts_with('#'),
                _ => needs.add(member),
            }
        }
        value.as_array().into_iter().flatten().for_each(|item| needs.add(item));
        needs.uris |= needs.dynamic_scope || (has_base && needs.has_reference);
        needs
    }

    fn add(&mut self, inner: &Value) {
        let inner = Self::below(inner, false);
        self.has_reference |= inner.has_reference;
        self.uris |= inner.uris;
        self.dynamic_scope |= inner.dynamic_scope;
    }

    /// `None` also where an `$id` is no URI. References that are pointers still work then.
    pub fn registry(self, root: &Value) -> Option<Registry<'_>> {
        let registry = self.uris.then(|| Registry::new().retriever(StandIn))?;
        registry.add(BASE, draft_of(root).create_resource_ref(root)).ok()?.prepare().ok()
    }
}

/// A definition that nothing uses may refer to anything.
struct StandIn;

impl Retrieve for StandIn {
    fn retrieve(&self, _: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(json!({UNFETCHED: true}))
    }
}

fn draft_of(root: &Value) -> Draft {
    Some(Draft::default().detect(root)).filter(|&draft| draft != Draft::Unknown).unwrap_or_default()
}

impl<'a> Scope<'a> {
    pub fn of_root(root: &'a Value, registry: Option<&'a Registry<'a>>) -> Self {
        let draft = draft_of(root);
        let resolver = registry.and_then(|registry| {
            let resolver = registry.resolver(referencing::uri::from_str(BASE).ok()?);
            resolver.in_subresource(draft.create_resource_ref(root)).ok()
        });
        Self { root, resolver, draft }
    }

    /// For a schema that stands directly within this scope's.
    pub fn inside(&self, schema: &Value) -> Self {
        let entered = self.resolver.as_ref().and_then(|resolver| {
            let found = resolver.lookup(self.draft.create_resource_ref(schema).id()?).ok()?;
            Some(found.resolver().clone())
        });
        Self { resolver: entered.or_else(|| self.resolver.clone()), ..*self }
    }

    /// The resources that a dynamic reference would search, the outermost first.
    pub fn resources(&self) -> Vec<String> {
        let mut resources = Vec::new();
        if let Some(resolver) = &self.resolver {
            let outer = resolver.dynamic_scope();
            for uri in Vec::from_iter(outer.iter().map(Uri::to_string)).into_iter().rev() {
                resources.extend((!resources.contains(&uri)).then_some(uri));
            }
        }
        resources
    }

    pub fn follow(&self, keyword: &str, reference: &str) -> Option<(&'a Value, Self)> {
        let found = self.resolver.as_ref().and_then(|resolver| match keyword {
            "$dynamicRef" => resolver.lookup_dynamic_ref(reference).ok(),
            "$recursiveRef" => resolver.lookup_recursive_ref().ok(),
            _ => resolver.lookup(reference).ok(),
        });
        match found.map(|found| found.into_inner()) {
            Some((target, ..)) if target.get(UNFETCHED).is_some() => None,
            Some((target, resolver, draft)) => {
                let draft = if draft == Draft::Unknown { self.draft } else { draft };
                Some((target, Self { root: self.root, resolver: Some(resolver), draft }))
            }
            // Generators give every subschema an `id`, and still mean pointers from the root.
            None => {
                let pointer =
                    percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
                Some((self.root.pointer(&pointer)?, self.clone()))
            }
        }
    }
}
