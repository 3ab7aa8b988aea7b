//! A `logitbox serve` of a test's own, on a free loopback port.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::typestate::AgentScope;

use super::{ConfigFile, Value, built_plugin, eventually, json, model_file, succeeds, with};

pub struct Server {
    process: Child,
    pub address: String,
    log: Arc<Mutex<String>>,
    agent: ureq::Agent,
    config: Option<ConfigFile>,
}

fn client() -> ConfigBuilder<AgentScope> {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    config.timeout_global(Some(Duration::from_secs(300)))
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: String,
}

impl Server {
    /// With the real model, the bundled plugins and the test plugins.
    pub fn start() -> Self {
        Self::configured("")
    }

    /// `config` continues the model's table, and may go on to others.
    pub fn configured(config: &str) -> Self {
        Self::with_model(model_file(), config)
    }

    pub fn with_model(model: &Path, config: &str) -> Self {
        Self::with_flags(model, config, &["--log-plugins"])
    }

    pub fn with_flags(model: &Path, config: &str, flags: &[&str]) -> Self {
        let file = ConfigFile::new(model, config);
        let mut command = file.serve();
        for name in ["scripted", "rogue"] {
            command.arg("--allow-plugin").arg(built_plugin(name));
        }
        Self::spawn(command.args(flags)).keeping(file)
    }

    pub fn keeping(mut self, file: ConfigFile) -> Self {
        self.config = Some(file);
        self
    }

    /// Replaces the config, sends SIGHUP, and returns the line that the server logs about it.
    pub fn reload(&self, config: &str) -> String {
        self.reload_after(|file| file.write(config))
    }

    pub fn reload_after(&self, change: impl FnOnce(&ConfigFile)) -> String {
        let reloads = || {
            Vec::from_iter(
                self.log().lines().filter(|line| line.contains(" reload")).map(str::to_owned),
            )
        };
        let earlier = reloads().len();
        change(self.config.as_ref().unwrap());
        self.signal("HUP");
        eventually(|| reloads().get(earlier).cloned())
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.process.id());
        succeeds(std::process::Command::new("sh").args(["-c", &script]));
    }

    pub fn exit_status(&mut self) -> std::process::ExitStatus {
        eventually(|| self.process.try_wait().unwrap())
    }

    /// One sample of `/metrics`, by its name and labels.
    #[track_caller]
    pub fn metric(&self, sample: &str) -> f64 {
        let text = self.send("GET", "/metrics", None, b"").body;
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("logitbox_{sample} ")));
        value.unwrap_or_else(|| panic!("no {sample} in:\n{text}")).parse().unwrap()
    }

    pub fn spawn(serve: &mut std::process::Command) -> Self {
        Self::spawn_at(serve, "127.0.0.1:0")
    }

    pub fn spawn_at(serve: &mut std::process::Command, address: &str) -> Self {
        // Tests run side by side, and llama.cpp's threads spin while they wait for each other.
        Self::launch(serve.args(["--listen", address, "--threads", "1"]))
    }

    /// Runs `serve` with no flag added, and waits until it listens.
    pub fn launch(serve: &mut std::process::Command) -> Self {
        let mut process = serve.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines =
            BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut server = Self::of(process, String::new());
        let log = Arc::clone(&server.log);
        let record = move |line: &String| log.lock().unwrap().push_str(&format!("{line}\n"));
        let listening = |line: String| {
            Some(line.split_once("listening on http://")?.1.split('"').next()?.to_owned())
        };
        let address = lines.by_ref().inspect(&record).find_map(listening);
        server.address = address.unwrap_or_else(|| panic!("it didn't start:\n{}", server.log()));
        std::thread::spawn(move || lines.for_each(|line| record(&line)));
        server
    }

    /// It is killed when this is dropped.
    pub fn of(process: Child, address: String) -> Self {
        let agent = client().build().into();
        Self { process, address, log: Arc::default(), agent, config: None }
    }

    pub fn without_keep_alive(mut self) -> Self {
        self.agent = client().max_idle_connections(0).build().into();
        self
    }

    pub fn peak_memory_mb(&self) -> usize {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        peak.parse::<usize>().unwrap() / 1024
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits until `text` was logged `count` times, and returns the log.
    pub fn log_with(&self, text: &str, count: usize) -> String {
        eventually(|| Some(self.log()).filter(|log| log.matches(text).count() >= count))
    }

    pub fn send(&self, method: &str, path: &str, key: Option<&str>, body: &[u8]) -> Response {
        let bearer = key.map(|key| format!("Bearer {key}"));
        let header = bearer.as_deref().map(|bearer| ("authorization", bearer));
        self.send_with(method, path, header.as_slice(), body)
    }

    pub fn send_with(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Response {
        let request = ureq::http::Request::builder().method(method);
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let request = request.uri(format!("http://{}{path}", self.address)).body(body);
        let response = self.agent.run(request.unwrap());
        let failed = |error| panic!("{method} {path}: {error}; the log:\n{}", self.log());
        let (parts, body) = response.unwrap_or_else(failed).into_parts();
        let mut text = String::new();
        body.into_reader().read_to_string(&mut text).unwrap();
        Response { status: parts.status.as_u16(), headers: parts.headers, body: text }
    }

    /// A POST to a route under `/v1`.
    pub fn ask(&self, route: &str, request: &Value) -> Response {
        self.post_to(&format!("/v1/{route}"), request)
    }

    pub fn post_to(&self, path: &str, request: &Value) -> Response {
        self.send("POST", path, None, request.to_string().as_bytes())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, None, b"").ok()
    }

    /// Like `ask` for binary. A refusal is in the response's body.
    pub fn ask_floats(&self, route: &str, request: &Value) -> (Response, Vec<f32>) {
        let post = self.agent.post(format!("http://{}/v1/{route}", self.address));
        let post = post.header("accept", "application/octet-stream");
        let (parts, body) = post.send(request.to_string()).unwrap().into_parts();
        let mut bytes = Vec::new();
        body.into_reader().read_to_end(&mut bytes).unwrap();
        let floats = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let body = String::from_utf8(bytes).unwrap_or_default();
        (Response { status: parts.status.as_u16(), headers: parts.headers, body }, floats)
    }

    pub fn post(&self, request: &Value) -> Response {
        self.post_text(&request.to_string())
    }

    pub fn post_text(&self, body: &str) -> Response {
        self.send("POST", "/v1/generate", None, body.as_bytes())
    }

    #[track_caller]
    pub fn generate(&self, request: &Value) -> Value {
        self.post(request).ok()
    }

    /// The events of a streamed request.
    #[track_caller]
    pub fn stream(&self, request: &Value) -> Vec<Value> {
        let response = self.post(&with(request.clone(), json!({"stream": true})));
        assert_eq!(response.status, 200, "{}", response.body);
        assert_eq!(response.headers["content-type"], "text/event-stream");
        response.events()
    }

    /// Runs the request streamed and not, and checks that both give the same. Returns the response
    /// and the texts of the stream's pieces.
    #[track_caller]
    pub fn generate_both_ways(&self, request: &Value) -> (Value, Vec<String>) {
        let request = with(json!({"seed": 1}), request.clone());
        let (whole, events) = (self.generate(&request), self.stream(&request));
        let texts: Vec<_> =
            events.iter().map(|event| event["text"].as_str().unwrap().to_owned()).collect();
        assert_eq!(whole["text"], texts.concat());
        for list in ["tokens", "logprobs", "events"] {
            let joined = events.iter().filter_map(|event| event[list].as_array()).flatten();
            assert!(joined.eq(whole[list].as_array().into_iter().flatten()), "{list} differ");
        }
        assert_eq!(events.last().unwrap()["finish_reason"], whole["finish_reason"]);
        (whole, texts.into_iter().filter(|text| !text.is_empty()).collect())
    }

    /// Sends a request and reads nothing. Dropping the connection is a client that leaves.
    pub fn open(&self, request: &Value) -> TcpStream {
        self.open_at("/v1/generate", request)
    }

    pub fn open_at(&self, path: &str, request: &Value) -> TcpStream {
        self.open_with(path, "Host: localhost", request)
    }

    /// Streams a generation with a key, and waits for the reply to begin.
    pub fn begin_stream(&self, key: &str, request: &Value) -> TcpStream {
        let request = with(request.clone(), json!({"stream": true}));
        let mut connection =
            self.open_with("/v1/generate", &format!("Authorization: Bearer {key}"), &request);
        let mut status = [0; 12];
        connection.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        connection
    }

    pub fn open_with(&self, path: &str, header: &str, request: &Value) -> TcpStream {
        let (body, mut connection) =
            (request.to_string(), TcpStream::connect(&self.address).unwrap());
        let head = format!("POST {path} HTTP/1.1\r\n{header}\r\nContent-Length: {}", body.len());
        connection.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        connection
    }

    #[track_caller]
    pub fn assert_still_works(&self) {
        let response =
            self.generate(&json!({"prompt": super::FRANCE, "temperature": 0, "max_tokens": 1}));
        assert_eq!(response["text"], " Paris");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Response {
    /// The JSON of each server-sent event.
    pub fn events(&self) -> Vec<Value> {
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: "));
        data.filter(|&data| data != "[DONE]").map(|data| data.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    /// Checks that this is the error `code` and that its message has each of `words`. Returns it.
    #[track_caller]
    pub fn error(&self, status: u16, code: &str, words: &[&str]) -> Value {
        assert_eq!(self.status, status, "{:.500}", self.body);
        let error = serde_json::from_str::<Value>(&self.body).unwrap()["error"].take();
        assert_eq!(error["code"], code, "{error}");
        for word in words {
            assert!(
                error["message"].as_str().unwrap().contains(word),
                "expected {word:?} in {error}"
            );
        }
        error
    }
}
