//! What `GET /metrics` shows. No label holds anything that a client wrote.

use std::sync::atomic::AtomicU64;

use logitbox_engine::Summary;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub const UNKNOWN_ROUTE: &str = "unknown";

type Labels = Vec<(&'static str, String)>;
type Times = Family<Labels, Histogram, fn() -> Histogram>;
type SecondsCounter = Counter<f64, AtomicU64>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    pub open_requests: Gauge,
    pub reloads: Family<Labels, Counter>,
    pub loaded: Family<Labels, Gauge>,
    pub running: Family<Labels, Gauge>,
    pub waiting: Family<Labels, Gauge>,
    pub cache_bytes: Family<Labels, Gauge>,
    pub first_token: Times,
    pub generated_tokens: Family<Labels, Counter>,
    queue_time: Times,
    prompt_tokens: Family<Labels, Counter>,
    cached_tokens: Family<Labels, Counter>,
    drafted_tokens: Family<Labels, Counter>,
    kept_draft_tokens: Family<Labels, Counter>,
    rewinds: Family<Labels, Counter>,
    rewound_tokens: Family<Labels, Counter>,
    branch_tokens: Family<Labels, Counter>,
    companion_tokens: Family<Labels, Counter>,
    companion_passes: Family<Labels, Counter>,
    pub plugin_runs: Family<Labels, Counter>,
    pub plugin_time: Family<Labels, SecondsCounter>,
    pub plugin_failures: Family<Labels, Counter>,
    pub plugin_memory: Gauge,
}

/// The library writes a value as it is, and a model's name can hold anything.
pub fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))]
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, metric: M, name: &str, help: &str) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("logitbox");
        macro_rules! plain {
            ($name:literal, $help:literal) => {
                add(&mut registry, Default::default(), $name, $help)
            };
        }
        let times =
            || Times::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 2.0, 15)));
        Self {
            requests: plain!("requests", "Requests, by route and status; 499 if the client left"),
            open_requests: plain!("open_requests", "Requests whose reply hasn't ended"),
            reloads: plain!("reloads", "Reloads of the config, by outcome"),
            loaded: plain!("model_loaded", "1 if the model is in memory"),
            running: plain!("running_sequences", "Sequences in a slot"),
            waiting: plain!("queued_sequences", "Sequences that wait for a slot"),
            cache_bytes: plain!("cache_bytes", "What the model's cache has taken of its budget"),
            first_token: add(
                &mut registry,
                times(),
                "first_token_seconds",
                "From a request's arrival",
            ),
            queue_time: add(
                &mut registry,
                times(),
                "queue_seconds",
                "A generation's wait for a slot",
            ),
            generated_tokens: plain!("generated_tokens", "Tokens that generations put out"),
            prompt_tokens: plain!("prompt_tokens", "Prompt tokens of finished generations"),
            cached_tokens: plain!("cached_tokens", "Those of them that needed no evaluation"),
            drafted_tokens: plain!("drafted_tokens", "Guessed tokens that were evaluated"),
            kept_draft_tokens: plain!("kept_draft_tokens", "Those of them that were right"),
            rewinds: plain!("rewinds", "Times that plugins took tokens back"),
            rewound_tokens: plain!("rewound_tokens", "Tokens that they took back"),
            branch_tokens: plain!("branch_tokens", "Next tokens that searches asked about"),
            companion_tokens: plain!(
                "companion_tokens",
                "Tokens evaluated for its requests' companions"
            ),
            companion_passes: plain!("companion_passes", "Passes of other models for those"),
            plugin_runs: plain!("plugin_runs", "Instances of the plugin that were started"),
            plugin_time: plain!("plugin_seconds", "Time in the plugin's calls"),
            plugin_failures: plain!("plugin_failures", "Requests that failed in the plugin"),
            plugin_memory: plain!("plugin_memory_bytes", "What is taken of plugin_memory_mb"),
            registry,
        }
    }
}

impl Metrics {
    pub fn ended(&self, route: &str, status: u16) {
        let labels = vec![("route", route.to_owned()), ("status", status.to_string())];
        self.requests.get_or_create(&labels).inc();
    }

    pub fn finished(&self, model: &str, Summary { usage, timings, .. }: &Summary) {
        let model = label("model", model);
        self.queue_time.get_or_create(&model).observe(timings.queue.as_secs_f64());
        for (counter, count) in [
            (&self.prompt_tokens, usage.prompt_tokens),
            (&self.cached_tokens, usage.cached_tokens),
            (&self.drafted_tokens, usage.drafted_tokens),
            (&self.kept_draft_tokens, usage.kept_draft_tokens),
            (&self.rewinds, usage.rewinds),
            (&self.rewound_tokens, usage.rewound_tokens),
            (&self.branch_tokens, usage.branch_tokens),
            (&self.companion_tokens, usage.companion_tokens),
            (&self.companion_passes, usage.companion_passes),
        ] {
            counter.get_or_create(&model).inc_by(count as u64);
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string can't fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
