//! Finds the type that several types can all be converted to.
//!
//! Containers of one family are unified part by part. Failing that, the most general of the given types that all the
//! others convert to wins.

use std::cmp::Ordering;
use std::collections::{HashSet, VecDeque};

use super::check_convertible;
use crate::types::Type;

/// The type that all of `types` convert to, or `None` if there is no such type or `types` is empty.
///
/// The result is [`Type::Dynamic`] if it depends on a type that is not known yet.
pub fn unify<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    let mut types: Vec<&Type> = types.into_iter().collect();
    types.dedup();
    if types.len() > 2 {
        let mut seen = HashSet::new();
        types.retain(|ty| seen.insert(*ty));
    }
    unify_distinct(&types)
}

fn unify_distinct(types: &[&Type]) -> Option<Type> {
    if let [only] = types {
        return Some((*only).clone());
    }
    let concrete: Vec<&Type> = types.iter().copied().filter(|ty| !ty.is_dynamic()).collect();
    let first = *concrete.first()?;
    let has_dynamic = concrete.len() < types.len();
    let all = |test: fn(&Type) -> bool| concrete.iter().all(|ty| test(ty));
    let any = |test: fn(&Type) -> bool| concrete.iter().any(|ty| test(ty));

    if !first.is_primitive() && concrete.iter().all(|ty| ty.keyword() == first.keyword()) {
        return if has_dynamic { Some(Type::Dynamic) } else { unify_same_kind(types) };
    }
    let as_collections = if all(Type::is_mapping) {
        unify_with_collections(types, Type::map)
    } else if all(|ty| matches!(ty, Type::List(_) | Type::Tuple(_))) {
        unify_with_collections(types, Type::list)
    } else if any(|ty| ty.as_object().is_some()) && any(|ty| ty.as_tuple().is_some()) {
        return None;
    } else if all(Type::is_primitive) || all(Type::is_sequence) {
        None
    } else {
        return if has_dynamic { Some(Type::Dynamic) } else { None };
    };
    as_collections.or_else(|| by_preference(types).find(|candidate| all_convert(types, candidate)).cloned())
}

fn all_convert(types: &[&Type], wanted: &Type) -> bool {
    types.iter().all(|ty| check_convertible(ty, wanted).is_ok())
}

fn unify_same_kind(types: &[&Type]) -> Option<Type> {
    let first = types.first()?;
    if types.iter().all(|ty| ty.has_shape_of(first)) {
        let parts = (0..first.children().len()).map(|at| unify(types.iter().map(|ty| &ty.children()[at])));
        let parts: Vec<Type> = parts.collect::<Option<_>>()?;
        let unified = first.map_children(|at, _| parts[at].clone());
        // A part can fail to convert only if the unified type contains `any`.
        if !unified.has_dynamic() || all_convert(types, &unified) {
            return Some(unified);
        }
    }
    match first {
        Type::Object(_) => unify_as_collection(types, Type::map),
        Type::Tuple(_) => unify_as_collection(types, Type::list),
        _ => None,
    }
}

/// The collection whose element type suits every part of the given tuples or objects.
fn unify_as_collection(types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
    unify(types.iter().flat_map(|ty| ty.children())).map(collection).filter(|unified| all_convert(types, unified))
}

/// Unifies tuples with lists, or objects with maps, by first making one collection of the former.
fn unify_with_collections(types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
    let is_structural = |ty: &Type| matches!(ty, Type::Tuple(_) | Type::Object(_));
    let structural: Vec<&Type> = types.iter().copied().filter(|ty| is_structural(ty)).collect();
    let stand_in = unify_as_collection(&structural, collection)?;
    unify(types.iter().map(|ty| if is_structural(ty) { &stand_in } else { *ty })).filter(Type::is_collection)
}

/// Sorts the types so that more general ones come first, and otherwise keeps their order.
fn by_preference<'a>(types: &[&'a Type]) -> impl Iterator<Item = &'a Type> {
    let precedes = |a: usize, b: usize| generality(types[a], types[b]).is_gt();
    let positions = || 0..types.len();
    let mut waiting: Vec<usize> = positions().map(|b| positions().filter(|a| precedes(*a, b)).count()).collect();
    let mut ready: VecDeque<usize> = positions().filter(|at| waiting[*at] == 0).collect();
    std::iter::from_fn(move || {
        let next = ready.pop_front()?;
        for later in positions().filter(|later| precedes(next, *later)) {
            waiting[later] -= 1;
            if waiting[later] == 0 {
                ready.push_back(later);
            }
        }
        Some(types[next])
    })
}

/// `Greater` if `a` is the better type to convert both to, and `Equal` if neither is.
fn generality(a: &Type, b: &Type) -> Ordering {
    if a.has_shape_of(b) {
        let parts = a.children().iter().zip(b.children());
        let mut verdicts = parts.map(|(a, b)| generality(a, b)).filter(|verdict| verdict.is_ne());
        return verdicts.next().filter(|first| verdicts.all(|other| other == *first)).unwrap_or(Ordering::Equal);
    }
    let rank = |ty: &Type| match ty {
        Type::Dynamic => 0,
        Type::Number | Type::Bool | Type::Set(_) => 1,
        Type::Tuple(_) | Type::Object(_) => 2,
        Type::String | Type::List(_) | Type::Map(_) => 3,
    };
    let same_family = a.is_sequence() == b.is_sequence() && a.is_mapping() == b.is_mapping();
    if same_family || a.is_dynamic() || b.is_dynamic() { rank(a).cmp(&rank(b)) } else { Ordering::Equal }
}
