//! Bounding the lists of ended commands.

/// Of the `items` that match, all but the last `count` are dropped. The others stay, in order.
pub(super) fn keep_latest<T>(items: &mut Vec<T>, count: usize, matches: impl Fn(&T) -> bool) {
    let matching = items.iter().filter(|item| matches(item)).count();
    let surplus = matching.saturating_sub(count);
    items
        .extract_if(.., |item| matches(item))
        .take(surplus)
        .for_each(drop);
}

#[cfg(test)]
mod tests {
    use super::keep_latest;

    #[test]
    fn only_the_oldest_matching_items_go() {
        let cases: [(usize, &[u8]); 3] = [
            (0, &[1, 3, 5]),
            (2, &[1, 3, 4, 5, 6]),
            (4, &[1, 2, 3, 4, 5, 6]),
        ];
        for (count, expected) in cases {
            let mut numbers = vec![1, 2, 3, 4, 5, 6];
            keep_latest(&mut numbers, count, |number| number % 2 == 0);
            assert_eq!(numbers, expected, "keeping {count} even numbers");
        }
    }
}
