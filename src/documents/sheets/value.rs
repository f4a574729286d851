//! A cell's value as text: never rounded as it is shown, and the same in every language.

use calamine::{Data, ExcelDateTime};

const MILLIS_IN_DAY: f64 = 86_400_000.0;

/// What of a number's format changes its meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum NumberStyle {
    #[default]
    Plain,
    Percent,
    /// With zeros in front, up to this many digits, as for a postal code.
    Padded(usize),
}

impl NumberStyle {
    /// From a format code of Excel, such as `0.0%`.
    pub(super) fn of(code: &str) -> Self {
        // The signs of the code's first section that say how the number itself is written.
        let mut signs = String::new();
        let mut characters = code.chars();
        while let Some(character) = characters.next() {
            match character {
                ';' => break,
                '"' => drop(characters.find(|it| *it == '"')),
                '[' => drop(characters.find(|it| *it == ']')),
                '\\' | '_' | '*' => drop(characters.next()),
                '-' | ' ' | '(' | ')' => {}
                sign => signs.push(sign),
            }
        }
        let is_whole_number = signs.chars().all(|sign| sign == '0' || sign == '#');
        let from_first_zero = signs.trim_start_matches('#');
        if signs.contains('%') {
            Self::Percent
        } else if is_whole_number && from_first_zero.len() > 1 {
            Self::Padded(from_first_zero.len())
        } else {
            Self::Plain
        }
    }
}

pub(super) fn text_of(value: Data, style: NumberStyle) -> String {
    match value {
        Data::Int(whole) => number(whole as f64, style),
        Data::Float(value) => number(value, style),
        Data::String(text) | Data::DurationIso(text) => text,
        Data::DateTimeIso(text) => iso_date(&text),
        Data::DateTime(time) => date(&time),
        Data::Bool(value) => value.to_string().to_uppercase(),
        Data::Error(error) => error.to_string(),
        Data::Empty => String::new(),
    }
}

pub(super) fn number(value: f64, style: NumberStyle) -> String {
    match style {
        NumberStyle::Percent => format!("{}%", digits(value * 100.0)),
        NumberStyle::Padded(width) if value >= 0.0 => format!("{:0>width$}", digits(value)),
        _ => digits(value),
    }
}

/// Spreadsheets keep 15 digits. More would show the error of binary fractions, as in 0.1 + 0.2.
fn digits(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e18 {
        return (value as i64).to_string();
    }
    let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
    if (1e-9..1e18).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

fn date(time: &ExcelDateTime) -> String {
    const FIRST_DAY_OF_YEAR_10000: f64 = 2_958_466.0;
    let days = time.as_f64();
    if time.is_duration() || (0.0..1.0).contains(&days) {
        return clock((days * MILLIS_IN_DAY).round() as i64);
    }
    if !(0.0..FIRST_DAY_OF_YEAR_10000).contains(&days) {
        return digits(days);
    }
    let (year, month, day, hours, minutes, seconds, millis) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let seconds = (i64::from(hours) * 60 + i64::from(minutes)) * 60 + i64::from(seconds);
    match seconds * 1000 + i64::from(millis) {
        0 => date,
        millis => format!("{date} {}", clock(millis)),
    }
}

pub(super) fn iso_date(text: &str) -> String {
    let text = text.strip_suffix("T00:00:00").unwrap_or(text);
    text.replacen('T', " ", 1)
}

/// A time of day, or a duration of any number of hours.
pub(super) fn clock(millis: i64) -> String {
    let sign = if millis < 0 { "-" } else { "" };
    let millis = millis.unsigned_abs();
    let seconds = millis / 1000;
    let whole = format!(
        "{sign}{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    match millis % 1000 {
        0 => whole,
        fraction => format!("{whole}.{fraction:03}"),
    }
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType::{DateTime, TimeDelta};

    use super::*;

    #[test]
    fn a_number_keeps_its_digits_and_what_its_format_means() {
        for (value, code, text) in [
            (0.1 + 0.2, "General", "0.3"),
            (1234.5678, "#,##0.0", "1234.5678"),
            (0.07, "0%", "7%"),
            (0.12345, "0.0%;[Red]-0.0%", "12.345%"),
            (12.0, "0\"%\"", "12"),
            (12.0, "0\\%", "12"),
            (12.0, "0_%", "12"),
            (501.0, "00000", "00501"),
            (501.0, "[$-407]00000;@", "00501"),
            (5_011_234.0, "00000\\-0000", "005011234"),
            (612.0, "0#\" \"##", "0612"),
            (5.0, "00.00", "5"),
            (4_111_111_111_111_111.0, "0", "4111111111111111"),
            (6.02e23, "General", "6.02e23"),
        ] {
            assert_eq!(number(value, NumberStyle::of(code)), text, "{code}");
        }
    }

    #[test]
    fn dates_are_iso_in_both_epochs() {
        for (days, kind, is_1904, text) in [
            (44_197.0, DateTime, false, "2021-01-01"),
            (42_735.0, DateTime, true, "2021-01-01"),
            (44_197.75, DateTime, false, "2021-01-01 18:00:00"),
            (0.5, DateTime, false, "12:00:00"),
            (1.5, TimeDelta, false, "36:00:00"),
            (-3.0, DateTime, false, "-3"),
        ] {
            assert_eq!(date(&ExcelDateTime::new(days, kind, is_1904)), text);
        }
    }
}
