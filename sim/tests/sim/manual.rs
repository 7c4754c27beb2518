//! The code in the manual is code that is tested.

#[test]
fn the_guide_shows_the_first_test_as_it_is() {
    let (_, code) = include_str!("../first_test.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../../docs/first-test.md").contains(code));
}
