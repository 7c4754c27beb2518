//! Changes that leave a file well formed.

use crate::dice::{Dice, mutate};

libfuzzer_sys::fuzz_mutator!(|room: &mut [u8], length: usize, length_max: usize, seed: u32| {
    mutate(change_number, room, length, length_max, seed)
});

fn change_number(text: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let number = dice.extreme().to_string();
    let mut words = Vec::from_iter(text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    let mut numbers = Vec::from_iter(words.iter_mut().filter(|word| word[0].is_ascii_digit()));
    let chosen = dice.below(numbers.len());
    **numbers.get_mut(chosen)? = number.as_bytes();
    Some(words.concat())
}
