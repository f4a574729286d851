//! How the editor saves and sends each kind of widget.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

pub(super) const DYNAMIC_COMBO: &str = "COMFY_DYNAMICCOMBO_V3";

pub(super) struct WidgetKind {
    /// How many entries of `widgets_values` it takes. The first is its value.
    pub positions: usize,
    /// Its value where neither the file nor the schema has one. `None` if the server is sent
    /// nothing.
    pub blank: Option<Value>,
}

pub(super) fn widget_kind(name: &str) -> Option<&'static WidgetKind> {
    static KINDS: LazyLock<HashMap<&str, WidgetKind>> = LazyLock::new(|| {
        let curve = json!({"points": [[0, 0], [1, 1]], "interpolation": "monotone_cubic"});
        let region = json!({"x": 0, "y": 0, "width": 512, "height": 512});
        let rows: [(&[&str], usize, Option<Value>); 14] = [
            (&["INT", "FLOAT"], 1, Some(json!(0))),
            (&["BOOLEAN"], 1, Some(json!(false))),
            (&["COMBO", DYNAMIC_COMBO], 1, Some(Value::Null)),
            (
                &[
                    "STRING", "TEXTAREA", "MARKDOWN", "PAINTER", "LOAD_3D", "WEBCAM",
                ],
                1,
                Some(json!("")),
            ),
            (&["COLOR"], 1, Some(json!("#000000"))),
            (
                &["COLORS", "BOUNDING_BOXES", "GALLERIA"],
                1,
                Some(json!([])),
            ),
            (&["COMPOSITOR", "CHART", "VIDEO_EDIT"], 1, Some(json!({}))),
            (&["CURVE"], 1, Some(curve)),
            (&["RANGE"], 1, Some(json!({"min": 0, "max": 1}))),
            // Its four numbers follow again, one by one.
            (&["BOUNDING_BOX"], 5, Some(region)),
            (&["AUDIO_RECORD"], 2, Some(json!(""))),
            (&["IMAGECOMPARE"], 0, Some(json!(["", ""]))),
            (
                &["AUDIO_UI", "CAMERA_INFO_STATE", "RESOLUTION_PREVIEW"],
                0,
                None,
            ),
            (&["CAMERA_ANGLE_VIEW"], 1, None),
        ];
        let mut kinds = HashMap::new();
        for (names, positions, blank) in rows {
            for name in names {
                let blank = blank.clone();
                kinds.insert(*name, WidgetKind { positions, blank });
            }
        }
        kinds
    });
    KINDS.get(name)
}

/// A widget's own value, as the server takes it.
pub(super) fn as_sent(kind: &str, value: &Value) -> Value {
    if kind == "CURVE" {
        return json!({"__type__": "CURVE", "__value__": value});
    }
    as_literal(value)
}

pub(super) fn as_literal(value: &Value) -> Value {
    // A bare list would be taken for a link.
    if value.is_array() {
        return json!({"__value__": value});
    }
    match value.as_f64() {
        // JavaScript writes a schema's 1.0 as 1.
        Some(number) if value.is_f64() && number == f64::from(number as i32) => {
            json!(number as i32)
        }
        _ => value.clone(),
    }
}
