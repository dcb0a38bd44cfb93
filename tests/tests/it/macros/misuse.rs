//! Each misuse is one compile error, at the offending token.

#[test]
#[ignore = "checks a crate of its own, which takes a minute the first time"]
fn each_misuse_is_one_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}
