//! Tool calls on tiny models, in each family's format.

mod choices;
mod history;
mod masks;
mod replies;

use super::*;

/// The tags around calls that are control tokens, and those that are added ones. The rest are text.
pub(super) const CALL_CONTROLS: [&str; 13] = [
    "[TOOL_CALLS]",
    "[ARGS]",
    "<|\"|>",
    "<|tool_call_start|>",
    "<|tool_call_end|>",
    "<|tool_call|>",
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>",
    "<｜tool▁sep｜>",
    "<｜tool▁call▁end｜>",
    "<｜tool▁calls▁end｜>",
    "｜DSML｜",
    "<|constrain|>",
];
pub(super) const CALL_TAGS: [&str; 4] =
    ["<|tool_call>", "<tool_call|>", "<arg_value>", "</arg_value>"];

/// Pieces that reach across the parts of a call.
pub(super) const CALL_WORDS: [&str; 10] =
    ["\": {\"", "\"}}", "\", \"", "=find", "(city", "),", ">\nLy", "_all\"", "_call>\n", "}\n"];

struct Family {
    name: &'static str,
    /// What its templates hold.
    signs: &'static str,
    /// What its model writes for `arguments()` of `find`, and after it for `find_all` with none.
    calls: [&'static str; 2],
    /// Or else this, at the end of the turn.
    end: &'static str,
    /// With `{}` for the reasoning.
    reasoning: &'static str,
}

macro_rules! with_json {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            r#"{"note": "é 🎉 \"q\" \\\n</tool_call> [ARGS] ]}", "city": "Lyon", "days": 12, "code": "007", "#,
            r#""place": {"at": [1.5, -2], "open": true, "owner": null}, "exact": false}"#,
            $after
        )
    };
}

/// The same arguments, each between these three.
macro_rules! with_pairs {
    ($before:literal, $key:literal, $text:literal, $other:literal, $end:literal, $no:literal, $after:literal) => {
        concat!(
            $before,
            concat!($key, "note", $text, "é 🎉 \"q\" \\\n</tool_call> [ARGS] ]}", $end),
            concat!($key, "city", $text, "Lyon", $end, $key, "days", $other, "12", $end),
            concat!($key, "code", $text, "007", $end),
            concat!(
                $key,
                "place",
                $other,
                r#"{"at": [1.5, -2], "open": true, "owner": null}"#,
                $end
            ),
            concat!($key, "exact", $other, $no, $end, $after)
        )
    };
}

const THINK: &str = "<think>\n{}\n</think>\n\n";

/// Each text is what that family's published template renders.
const CALL_FAMILIES: [Family; 14] = [
    Family {
        name: "hermes",
        signs: "<tool_call> <think> </think>",
        calls: [
            with_json!("<tool_call>\n{\"name\": \"find\", \"arguments\": ", "}\n</tool_call>"),
            "\n<tool_call>\n{\"name\": \"find_all\", \"arguments\": {}}\n</tool_call>",
        ],
        end: "",
        reasoning: THINK,
    },
    Family {
        name: "qwen-coder",
        signs: "<tool_call> <function= <parameter= <think> </think>",
        calls: [
            with_pairs!(
                "<tool_call>\n<function=find>\n",
                "<parameter=",
                ">\n",
                ">\n",
                "\n</parameter>\n",
                "False",
                "</function>\n</tool_call>"
            ),
            "\n<tool_call>\n<function=find_all>\n</function>\n</tool_call>",
        ],
        end: "",
        reasoning: THINK,
    },
    Family {
        name: "llama3",
        signs: "ipython \"parameters\": ",
        calls: [with_json!("{\"name\": \"find\", \"parameters\": ", "}"), ""],
        end: "",
        reasoning: "",
    },
    Family {
        name: "mistral",
        signs: "[TOOL_CALLS] [ARGS] [THINK] [/THINK]",
        calls: [with_json!("[TOOL_CALLS]find[ARGS]", ""), "[TOOL_CALLS]find_all[ARGS]{}"],
        end: "",
        reasoning: "[THINK]{}[/THINK]",
    },
    Family {
        name: "mistral-nemo",
        signs: "[TOOL_CALLS]",
        calls: [
            with_json!(
                "[TOOL_CALLS][{\"name\": \"find\", \"arguments\": ",
                ", \"id\": \"a1B2c3D4e\"}"
            ),
            ", {\"name\": \"find_all\", \"arguments\": {}}",
        ],
        end: "]",
        reasoning: "",
    },
    Family {
        name: "harmony",
        signs: "<|channel|> <|message|>",
        calls: [
            with_json!(" to=functions.find<|channel|>commentary json<|message|>", "<|call|>"),
            "",
        ],
        end: "",
        reasoning: "<|channel|>analysis<|message|>{}<|end|><|start|>assistant",
    },
    Family {
        name: "gemma4",
        signs: "<|tool_call> <tool_call|> <|channel> <channel|>",
        calls: [
            concat!(
                "<|tool_call>call:find{note:<|\"|>é 🎉 \"q\" \\\n</tool_call> [ARGS] ]}<|\"|>,city:<|\"|>Lyon<|\"|>,",
                "days:12,code:<|\"|>007<|\"|>,place:{owner:None,at:[1.5,-2],open:true},exact:false}<tool_call|>"
            ),
            "<|tool_call>call:find_all{}<tool_call|>",
        ],
        end: "",
        reasoning: "<|channel>thought\n{}\n<channel|>",
    },
    Family {
        name: "glm",
        signs: "<arg_key> <think> </think>",
        calls: [
            with_pairs!(
                "<tool_call>find",
                "<arg_key>",
                "</arg_key><arg_value>",
                "</arg_key><arg_value>",
                "</arg_value>",
                "false",
                "</tool_call>"
            ),
            "<tool_call>find_all</tool_call>",
        ],
        end: "",
        reasoning: "<think>{}</think>",
    },
    Family {
        name: "glm-lines",
        signs: "<arg_key> </arg_key>\n<arg_value> <think> </think>",
        calls: [
            with_pairs!(
                "<tool_call>find\n",
                "<arg_key>",
                "</arg_key>\n<arg_value>",
                "</arg_key>\n<arg_value>",
                "</arg_value>\n",
                "false",
                "</tool_call>"
            ),
            "\n<tool_call>find_all\n</tool_call>",
        ],
        end: "",
        reasoning: "<think>{}</think>\n",
    },
    Family {
        name: "dsml",
        signs: "｜DSML｜ function_calls <think> </think>",
        calls: [
            with_pairs!(
                "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"find\">\n",
                "<｜DSML｜parameter name=\"",
                "\" string=\"true\">",
                "\" string=\"false\">",
                "</｜DSML｜parameter>\n",
                "false",
                "</｜DSML｜invoke>\n"
            ),
            "<｜DSML｜invoke name=\"find_all\">\n</｜DSML｜invoke>\n",
        ],
        end: "</｜DSML｜function_calls>",
        reasoning: "<think>{}</think>\n\n",
    },
    Family {
        name: "deepseek-r1",
        signs: "<｜tool▁sep｜> ```json <think> </think>",
        calls: [
            with_json!(
                "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>find\n```json\n",
                "\n```<｜tool▁call▁end｜>"
            ),
            "\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>find_all\n```json\n{}\n```<｜tool▁call▁end｜>",
        ],
        end: "<｜tool▁calls▁end｜>",
        reasoning: THINK,
    },
    Family {
        name: "lfm2",
        signs: "List of tools: ",
        calls: [
            concat!(
                r#"<|tool_call_start|>[find(note="é 🎉 \"q\" \\\n</tool_call> [ARGS] ]}", city="Lyon", days=12, "#,
                r#"code="007", place={"at": [1.5, -2], "open": True, "owner": None}, exact=False)"#
            ),
            ", find_all()",
        ],
        end: "]<|tool_call_end|>",
        reasoning: "",
    },
    Family {
        name: "granite",
        signs: "<|tool_call|>",
        calls: [
            with_json!("<|tool_call|>[{\"name\": \"find\", \"arguments\": ", "}"),
            ", {\"name\": \"find_all\", \"arguments\": {}}",
        ],
        end: "]",
        reasoning: "",
    },
    Family {
        name: "apriel",
        signs: "<tool_calls>[",
        calls: [
            with_json!("<tool_calls>[{\"name\": \"find\", \"arguments\": ", "}"),
            ", {\"name\": \"find_all\", \"arguments\": {}}",
        ],
        end: "]</tool_calls>",
        reasoning: "",
    },
];

/// It shows neither tools nor calls.
const PLAIN_TEMPLATE: &str = "{%- for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor -%}\
    {{ '<|im_start|>assistant\\n' if add_generation_prompt }}";

impl Family {
    fn named(name: &str) -> &'static Self {
        CALL_FAMILIES.iter().find(|family| family.name == name).unwrap()
    }

    fn one_call(&self) -> String {
        [self.calls[0], self.end].concat()
    }
}

fn arguments() -> Value {
    json!({
        "note": "é 🎉 \"q\" \\\n</tool_call> [ARGS] ]}",
        "city": "Lyon",
        "days": 12,
        "code": "007",
        "place": {"at": [1.5, -2], "open": true, "owner": null},
        "exact": false,
    })
}

fn tool(name: &str, parameters: Value) -> Value {
    json!({"type": "function", "function": {"name": name, "parameters": parameters}})
}

/// One name begins the other, and the schema's order is not that of `arguments()`.
fn tools() -> Value {
    let place = json!({"type": "object", "properties": {
        "at": {"type": "array", "items": {"type": "number"}},
        "open": {"type": "boolean"},
        "owner": {"type": ["string", "null"]},
    }});
    let properties = json!({
        "city": {"enum": ["Lyon", "Nice"]},
        "days": {"type": "integer", "maximum": 30},
        "exact": {"type": "boolean"},
        "code": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
        "note": {"type": "string"},
        "place": {"$ref": "#/$defs/place"},
    });
    let parameters = json!({"type": "object", "properties": properties, "required": ["city", "days"], "$defs": {"place": place}});
    json!([tool("find", parameters), {"name": "find_all"}])
}

impl Chats {
    /// With a model for each family, and for each of these other templates.
    fn with_tools(others: &[(&str, &str)], config: &str) -> Self {
        let own = CALL_FAMILIES
            .iter()
            .map(|family| (family.name, format!("{{# {} #}}{PLAIN_TEMPLATE}", family.signs)));
        let others = others.iter().map(|&(name, template)| (name, template.to_owned()));
        Self::of_templates(Vec::from_iter(own.chain(others)), config)
    }

    /// As `cut`, but `[ARGS]` in a string is only text.
    fn cut_call(&self, text: &str, mut choose: impl FnMut(&[Token]) -> Token) -> Vec<Token> {
        let tags_first = |fitting: &[Token]| fitting.iter().copied().find(|&token| is_tag(token));
        let mut cut =
            |part| self.cut(part, |fitting| tags_first(fitting).unwrap_or_else(|| choose(fitting)));
        Vec::from_iter(text.split_inclusive(" [").map(&mut cut)).concat()
    }

    /// A request with `tools()`, whose model tries to write this, in the longest tokens.
    fn calling(&self, model: &str, text: &str) -> Value {
        let plugins = [writing(&self.cut_call(text, |fitting| fitting[fitting.len() - 1]))];
        json!({"model": model, "messages": turns(&["user:a"]), "tools": tools(), "plugins": plugins, "max_tokens": 1000})
    }
}

/// The names and arguments in a native reply.
fn calls(reply: &Value) -> Vec<(String, Value)> {
    let call = |call: &Value| {
        (
            call["name"].as_str().unwrap().into(),
            call["arguments"].as_str().unwrap().parse().unwrap(),
        )
    };
    reply["tool_calls"].as_array().unwrap_or_else(|| panic!("{reply}")).iter().map(call).collect()
}
