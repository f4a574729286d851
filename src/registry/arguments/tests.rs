use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::normalise;
use crate::contract::ErrorCode;
use crate::contract::schema::Shape;

fn shape() -> Shape {
    let edit = json!({"type": "object", "required": ["old_text"], "properties": {
        "old_text": {"type": "string"}, "replace_all": {"type": "boolean"}}});
    let schema = json!({"type": "object", "required": ["path"], "properties": {
        "path": {"type": "string"},
        "max_results": {"type": "integer", "minimum": 0},
        "is_deep": {"type": "boolean"},
        "mode": {"type": "string", "enum": ["fast", "slow"]},
        "edits": {"type": "array", "items": edit},
    }});
    Shape::of_arguments(&schema).unwrap()
}

fn any_json() -> impl Strategy<Value = Value> {
    let names = prop::sample::select(vec![
        "path",
        "maxResults",
        "max_results",
        "is_deep",
        "mode",
        "edits",
        "old_text",
        "x",
    ]);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        prop::sample::select(vec![
            "",
            "null",
            "7",
            "true",
            "fast",
            "[]",
            "{",
            "[{\"old_text\":\"a\"}]"
        ])
        .prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((names.clone(), inner), 0..3).prop_map(|fields| fields
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect()),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(7420),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn what_is_accepted_fits_the_schema_and_stays_as_it_is(
        mut given in any_json(),
        add_path: bool,
    ) {
        if add_path && let Value::Object(fields) = &mut given {
            fields.insert("path".to_owned(), "a".into());
        }
        match normalise(&shape(), given) {
            Ok(clean) => {
                prop_assert!(jsonschema::is_valid(&shape().to_schema(), &clean), "{clean}");
                prop_assert_eq!(normalise(&shape(), clean.clone()).unwrap(), clean);
            }
            Err(error) => prop_assert_eq!(error.code, ErrorCode::InvalidArguments),
        }
    }

    #[test]
    fn a_sloppy_spelling_means_the_same_as_the_clean_one(
        path in prop_oneof![".{0,12}", "null|true|20|\\[\\]|\\{\\}"],
        count: u64,
        is_deep: bool,
        old_text in ".{0,12}",
        slips: [bool; 6],
    ) {
        let edits = json!([{"old_text": old_text}]);
        let clean = json!({"path": path, "max_results": count, "is_deep": is_deep, "edits": edits});
        let as_text = |value: Value, slips: bool| {
            if slips { value.to_string().into() } else { value }
        };
        let sloppy = json!({
            "edits": as_text(edits, slips[0]),
            "mode": if slips[1] { json!("") } else { Value::Null },
            "isDeep": as_text(is_deep.into(), slips[2]),
            if slips[3] { "maxResults" } else { "max_results" }: as_text(count.into(), slips[4]),
            "path": path,
        });
        let normalised = normalise(&shape(), as_text(sloppy, slips[5])).unwrap();
        prop_assert_eq!(normalised.to_string(), clean.to_string());
    }
}
