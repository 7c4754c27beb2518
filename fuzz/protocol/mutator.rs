//! Changes that leave each line JSON, and so get past the syntax.

use serde_json::Value;

use crate::dice::{Dice, mutate};

const STRINGS: [&str; 5] = ["", "/", "\n\0\u{1b}", "é\u{ffff}", "<script>"];

libfuzzer_sys::fuzz_mutator!(|room: &mut [u8], length: usize, length_max: usize, seed: u32| {
    mutate(change_line, room, length, length_max, seed)
});

fn change_line(text: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let mut lines = Vec::from_iter(text.split(|byte| *byte == b'\n').map(Vec::from));
    if dice.below(8) == 0 {
        change_list(&mut lines, dice);
    } else {
        // Longer lines have more to change.
        let before = &text[..dice.below(text.len())];
        let line = &mut lines[before.iter().filter(|byte| **byte == b'\n').count()];
        let mut message = serde_json::from_slice(line).ok()?;
        change_value(&mut message, dice)?;
        *line = message.to_string().into();
    }
    Some(lines.join(&b'\n'))
}

fn change_value(value: &mut Value, dice: &mut Dice) -> Option<()> {
    let draw = dice.below(32);
    match value {
        _ if draw == 0 => *value = Value::Null,
        Value::Object(fields) => {
            let chosen = dice.below(fields.len());
            change_value(fields.values_mut().nth(chosen)?, dice)?;
        }
        Value::Array(items) if draw < 12 => change_list(items, dice),
        Value::Array(items) => {
            let chosen = dice.below(items.len());
            change_value(items.get_mut(chosen)?, dice)?;
        }
        Value::Bool(flag) => *flag ^= true,
        Value::Number(_) => *value = dice.extreme().into(),
        Value::String(_) | Value::Null => *value = STRINGS[dice.below(STRINGS.len())].into(),
    }
    Some(())
}

/// Drops an item, or puts a copy of it anywhere.
fn change_list<T: Clone>(items: &mut Vec<T>, dice: &mut Dice) {
    let chosen = dice.below(items.len());
    match items.get(chosen) {
        Some(item) if dice.below(2) == 0 => items.insert(dice.below(items.len() + 1), item.clone()),
        Some(_) => drop(items.remove(chosen)),
        None => {}
    }
}
