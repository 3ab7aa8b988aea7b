//! One request, put to each generating route in that route's own words.

use crate::support::server::Response;
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    OpenAiChat,
    OpenAiText,
    OllamaChat,
    OllamaRaw,
    OllamaGenerate,
    Llama,
    Kobold,
}
pub use Route::*;

pub const ROUTES: [Route; 7] =
    [OpenAiChat, OpenAiText, OllamaChat, OllamaRaw, OllamaGenerate, Llama, Kobold];

/// One for each dialect, without a template.
pub const RAW_ROUTES: [Route; 4] = [OpenAiText, OllamaRaw, Llama, Kobold];

#[derive(Debug, Default, PartialEq)]
pub struct Output {
    pub text: String,
    pub is_cut: bool,
    /// Each token's bytes and logprob, but for an end token.
    pub logprobs: Vec<(Vec<u8>, f64)>,
}

impl Route {
    pub fn is_templated(self) -> bool {
        matches!(self, OpenAiChat | OllamaChat | OllamaGenerate)
    }

    pub fn is_ollama(self) -> bool {
        matches!(self, OllamaChat | OllamaRaw | OllamaGenerate)
    }

    pub fn path(self, streamed: bool) -> &'static str {
        match self {
            OpenAiChat => "/v1/chat/completions",
            OpenAiText => "/v1/completions",
            OllamaChat => "/api/chat",
            OllamaRaw | OllamaGenerate => "/api/generate",
            Llama => "/completion",
            Kobold if streamed => "/api/extra/generate/stream",
            Kobold => "/api/v1/generate",
        }
    }

    /// The native route's context for this route's `prompt`.
    pub fn context(self, prompt: &str) -> Value {
        match self.is_templated() {
            true => json!({"messages": [{"role": "user", "content": prompt}]}),
            false => json!({"prompt": prompt}),
        }
    }

    /// Of `request`: `prompt`, `max_tokens`, `stop`, `seed`, `logprobs` and `schema` get this
    /// route's names, and other options keep theirs.
    pub fn body(self, request: &Value, streamed: bool) -> Value {
        let mut body = json!({"model": "test", "stream": streamed});
        for (name, value) in request.as_object().unwrap() {
            let option = |name: &str| json!({name: value});
            let fields = match (name.as_str(), self) {
                ("prompt", OpenAiChat | OllamaChat) => self.context(value.as_str().unwrap()),
                ("prompt", OllamaRaw) => json!({"prompt": value, "raw": true}),
                ("logprobs", OpenAiText) => option("logprobs"),
                ("logprobs", Llama) => option("n_probs"),
                ("logprobs", Kobold) => json!({"logprobs": true}),
                ("logprobs", _) => json!({"logprobs": true, "top_logprobs": value}),
                ("schema", OpenAiChat | OpenAiText) => {
                    json!({"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": value}}})
                }
                ("schema", Llama) => option("json_schema"),
                ("schema", Kobold) => json!({"grammar": value.to_string()}),
                ("schema", _) => option("format"),
                ("max_tokens", Llama) => option("n_predict"),
                ("max_tokens", Kobold) => option("max_length"),
                ("stop", Kobold) => option("stop_sequence"),
                ("seed", Kobold) => option("sampler_seed"),
                ("prompt" | "plugins" | "model", _) => option(name),
                _ if self.is_ollama() => {
                    let name = if name == "max_tokens" { "num_predict" } else { name };
                    body["options"][name] = value.clone();
                    continue;
                }
                _ => option(name),
            };
            body = with(body, fields);
        }
        body
    }

    pub fn send(self, server: &Server, request: &Value, streamed: bool) -> Response {
        server.post_to(self.path(streamed), &self.body(request, streamed))
    }

    #[track_caller]
    pub fn whole(self, server: &Server, request: &Value) -> Output {
        let response = self.send(server, request, false);
        assert_eq!(response.status, 200, "{self:?}: {}", response.body);
        self.read(&response.ok(), false)
    }

    #[track_caller]
    pub fn events(self, server: &Server, request: &Value) -> Vec<Value> {
        let response = self.send(server, request, true);
        assert_eq!(response.status, 200, "{self:?}: {}", response.body);
        let kind = &response.headers["content-type"];
        if self.is_ollama() {
            assert_eq!(kind, "application/x-ndjson");
            return response.body.lines().map(|line| line.parse().unwrap()).collect();
        }
        assert_eq!(kind, "text/event-stream");
        let mut events = response.events();
        if self == OpenAiChat {
            assert_eq!(
                events.remove(0)["choices"][0]["delta"],
                json!({"role": "assistant", "content": ""})
            );
        }
        let is_done =
            matches!(self, OpenAiChat | OpenAiText) && events.last().unwrap()["error"].is_null();
        assert_eq!(response.body.ends_with("data: [DONE]\n\n"), is_done);
        events
    }

    /// Runs it streamed and not, and checks that both give the same. Returns that, and the pieces.
    #[track_caller]
    pub fn both_ways(self, server: &Server, request: &Value) -> (Output, Vec<String>) {
        let request = with(json!({"prompt": "a", "seed": 1, "max_tokens": 40}), request.clone());
        let (mut joined, mut pieces) = (Output::default(), Vec::new());
        for event in self.events(server, &request) {
            let piece = self.read(&event, true);
            joined.text += &piece.text;
            joined.logprobs.extend(piece.logprobs);
            joined.is_cut = piece.is_cut;
            pieces.extend(Some(piece.text).filter(|text| !text.is_empty()));
        }
        assert_eq!(joined, self.whole(server, &request), "{self:?}");
        (joined, pieces)
    }

    #[track_caller]
    pub fn read(self, reply: &Value, streamed: bool) -> Output {
        let (choice, result) = (&reply["choices"][0], &reply["results"][0]);
        let kobold = |from: &'_ Value, text: &str| {
            (from[text].clone(), from["finish_reason"].clone(), from["logprobs"]["content"].clone())
        };
        let openai = |text: &Value| {
            (text.clone(), choice["finish_reason"].clone(), choice["logprobs"]["content"].clone())
        };
        let ollama =
            |text: &Value| (text.clone(), reply["done_reason"].clone(), reply["logprobs"].clone());
        let (text, reason, entries) = match self {
            OpenAiChat => openai(&choice[if streamed { "delta" } else { "message" }]["content"]),
            OpenAiText => (
                choice["text"].clone(),
                choice["finish_reason"].clone(),
                entries(&choice["logprobs"]),
            ),
            OllamaChat => ollama(&reply["message"]["content"]),
            OllamaRaw | OllamaGenerate => ollama(&reply["response"]),
            Llama => (
                reply["content"].clone(),
                reply["stop_type"].clone(),
                reply["completion_probabilities"].clone(),
            ),
            Kobold if streamed => kobold(reply, "token"),
            Kobold => kobold(result, "text"),
        };
        let entry = |entry: &Value| {
            (
                serde_json::from_value(entry["bytes"].clone()).unwrap(),
                entry["logprob"].as_f64().unwrap(),
            )
        };
        let entries = entries.as_array().into_iter().flatten().map(entry);
        let is_end = |bytes: &Vec<u8>| bytes.starts_with(b"<|");
        Output {
            text: text.as_str().unwrap_or_else(|| panic!("{self:?} has no text in {reply}")).into(),
            is_cut: reason == "length" || reason == "limit",
            logprobs: entries.filter(|(bytes, _)| !is_end(bytes)).collect(),
        }
    }

    /// The message of an error, which must have this dialect's shape.
    #[track_caller]
    pub fn message(self, body: &Value) -> String {
        let error = &body["error"];
        let (message, has_shape) = match self {
            OpenAiChat | OpenAiText => {
                (&error["message"], error["type"].is_string() && error.get("param").is_some())
            }
            Llama => (&error["message"], error["type"].is_string() && error["code"].is_u64()),
            Kobold => (&body["detail"]["msg"], body["detail"]["type"].is_string()),
            _ => (error, true),
        };
        let message = message.as_str().filter(|_| has_shape);
        message.unwrap_or_else(|| panic!("{self:?} has another shape of error: {body}")).into()
    }

    #[track_caller]
    pub fn check_refusal(self, response: &Response, status: u16, words: &[&str]) {
        assert_eq!(response.status, status, "{self:?}, {words:?}: {:.300}", response.body);
        let message = self.message(&response.body.parse().unwrap());
        assert!(
            words.iter().all(|word| message.contains(word)),
            "{self:?}: no {words:?} in {message}"
        );
    }

    /// It must be refused before any stream, with each of `words` in the message.
    #[track_caller]
    pub fn refuses(self, server: &Server, request: &Value, status: u16, words: &[&str]) {
        let request = with(json!({"prompt": "a"}), request.clone());
        self.check_refusal(&self.send(server, &request, true), status, words);
    }
}

/// From the four lists of a text completion.
fn entries(lists: &Value) -> Value {
    let bytes = |name: &str| match name.strip_prefix("bytes:") {
        Some(escaped) => hex::decode(escaped.replace("\\x", "")).unwrap(),
        None => name.into(),
    };
    let names = lists["tokens"].as_array().into_iter().flatten().enumerate();
    let entry = |(index, name): (usize, &Value)| json!({"bytes": bytes(name.as_str().unwrap()), "logprob": lists["token_logprobs"][index]});
    names.map(entry).collect()
}
