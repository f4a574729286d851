//! Progress bars draw a line again and again, each time after a `\r`. Only the last frame matters.

/// Each line's last frame, with its line end, and where in `text` it starts.
pub(super) fn last_frames(text: &str) -> impl DoubleEndedIterator<Item = (usize, &str)> {
    text.split_inclusive('\n').map(move |line| {
        // A frame of blanks only wipes the one before it.
        let start = line.trim_end().rfind('\r').map_or(0, |index| index + 1);
        let frame = &line[start..];
        (frame.as_ptr().addr() - text.as_ptr().addr(), frame)
    })
}

pub(super) fn collapsed(text: &str) -> String {
    last_frames(text).map(|(_, frame)| frame).collect()
}

/// Where in `text` the byte at this position of its collapsed form is.
pub(super) fn position_in(text: &str, mut position: usize) -> usize {
    for (start, frame) in last_frames(text) {
        if position < frame.len() {
            return start + position;
        }
        position -= frame.len();
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_frames_that_were_drawn_over_are_left_out() {
        for (text, expected) in [
            ("a\nb", "a\nb"),
            ("a\r\nb\r\n", "a\r\nb\r\n"),
            ("\r1%\r2%\r100%\n", "100%\n"),
            ("1%\r2%\r", "2%\r"),
            ("1%\r  \rwarning\n1%\r2%", "warning\n2%"),
            ("\r1%\r2%warning\n", "2%warning\n"),
        ] {
            assert_eq!(collapsed(text), expected, "{text:?}");
        }
    }
}
