//! Raised digits. Set level, 10² would read as 102.

const LEVEL: &str = "0123456789+-−–";
const RAISED: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻";

/// Letters stay level, since they change no number.
pub(super) fn raised(text: &str) -> String {
    let raise = |character| {
        let mut pairs = LEVEL.chars().zip(RAISED.chars());
        let pair = pairs.find(|(level, _)| *level == character);
        pair.map_or(character, |(_, raised)| raised)
    };
    text.chars().map(raise).collect()
}
