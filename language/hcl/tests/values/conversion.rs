//! Conversion, unification and defaults.

use stackwire_hcl::convert::unify;

use crate::support::{assert_outcome, constraint, rows, ty, value};

/// Each row has a value, ` as `, and a constraint.
#[track_caller]
fn check_conversions(table: &str) {
    for (input, expected) in rows(table) {
        let (source, wanted) = input.split_once(" as ").unwrap();
        assert_outcome(input, constraint(wanted).convert(&value(source)), expected);
    }
}

#[test]
fn values_convert_part_by_part() {
    check_conversions(
        r#"
        [1, "a", true] as list(any) => tolist(["1", "a", "true"])
        [1, "1"] as set(string) => toset(["1"])
        { a = [], b = [1] } as map(list(any)) => tomap({a = empty(list(number)), b = tolist([1])})
        { a = 1, extra = 2 } as object({a = string}) => {a = "1"}
        tomap({ a = "1" }) as object({a = number, b = optional(list(string))}) => {a = 1, b = null(list(string))}
        [secret, 1] as list(string) => tolist([(sensitive value), "1"])
        names as set(any) => unknown(set(string))
        toset([text, "a"]) as list(string) => unknown(list(string))
        null as object({a = optional(string)}) => null(object({a = string}))
        "#,
    );
}

#[test]
fn a_failure_says_where_but_not_inside_a_secret() {
    check_conversions(
        r#"
        { a = [1, "x"] } as object({a = list(number)}) => error: at .a[1]: a number is required
        [{}] as list(object({a = string})) => error: at [0]: attribute "a" is required
        [1, [2]] as list(any) => error: same type
        tolist([1]) as tuple([number]) => error: tuple required, but have list of number
        [sensitive({ key = "x" })] as list(map(number)) => error: at [0]: a number is required
        "#,
    );
}

#[test]
fn defaults_fill_absent_and_null_attributes_at_any_depth() {
    check_conversions(
        r#"
        [{}, { a = null }, { a = 2 }] as list(object({a = optional(number, 1)})) => tolist([{a = 1}, {a = 1}, {a = 2}])
        {} as object({a = optional(object({b = optional(string, "x")}), {})}) => {a = {b = "x"}}
        {} as object({a = optional(object({b = optional(string, "x")}))}) => {a = null(object({b = string}))}
        { a = sensitive(null) } as object({a = optional(number, 1)}) => {a = (sensitive value)}
        "#,
    );
}

#[test]
fn types_unify_to_the_most_general() {
    for (types, expected) in rows(
        r#"
        number | bool | string => string
        number | bool => none
        number | any => number
        list(string) | any => any
        tuple([]) | tuple([number]) => list(number)
        tuple([number]) | list(string) => list(string)
        set(string) | tuple([number]) => set(string)
        object({a = number}) | object({a = string}) => object({a = string})
        object({a = number}) | object({b = string}) => map(string)
        object({a = number}) | object({b = list(number)}) => none
        object({}) | tuple([]) => none
        "#,
    ) {
        let unified = unify(&types.split(" | ").map(ty).collect::<Vec<_>>());
        assert_eq!(unified.map_or("none".to_owned(), |ty| ty.to_string()), expected, "{types}");
    }
}
