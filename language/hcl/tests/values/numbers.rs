//! Numbers compute and print as Terraform's do.

use crate::support::check;

#[test]
fn arithmetic_rounds_at_the_precision_of_its_operands() {
    check(
        r#"
        0.1 + 0.2 => 0.3
        0.3 - 0.1 == 0.2 => false
        9223372036854775807 + 1 => 9223372036854775808
        1e200 + 1 - 1e200 => 0
        length([1]) / length([1, 2, 3]) => 0.33333333333333333334
        pow(2, 0.5) * pow(2, 0.5) => 2.00000000000000027343234630647693
        pow(10, -1) == 0.1 => true
        [10 % 3.5, -7 % 3, 5 % 0] => [3, -1, 5]
        [0 * -1, 1 / 0, 1 / (1 / 0)] => [-0, +Inf, 0]
        0 / 0 => error: no defined result
        "#,
    );
}

#[test]
fn logarithms_and_powers_agree_to_the_last_bit() {
    check(
        r#"
        [log(1000, 10), log(50, 10), floor(log(243, 3))] => [2.9999999999999996, 1.6989700043360185, 5]
        [pow(3, 30), pow(10, -2), pow(10, 400)] => [205891132094649, 0.01, +Inf]
        log(-1, 10) => error: not a real number
        "#,
    );
}

#[test]
fn text_is_read_as_decimal() {
    check(
        r#"
        [for s in ["1.", ".5", "+007", "1E3", "-Inf"] : tonumber(s)] => [1, 0.5, 7, 1000, -Inf]
        [for s in ["", ".", "0x10", "1_0", " 1", "1e", "NaN"] : s if can(tonumber(s))] => []
        [parseint("-ff", 16), parseint("aA", 62)] => [-255, 656]
        "#,
    );
}
