//! `logitbox serve`: from flags and a file to a running server, which signals then steer.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpSocket;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::catalog::Catalog;
use crate::config::{self, Config};
use crate::metrics::label;
use crate::service::{Listing, Rules, Service};
use crate::terminal::LogFormat;
use crate::{api, heap, http};

/// Connections that the system holds before the server accepts them.
const BACKLOG: u32 = 1024;

/// After the drain, for cancelled work to notice.
const LAST_WAIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Serve {
    /// The config file. Flags override it. SIGHUP reads it again.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve this model only: a configured name, a GGUF file, a safetensors folder or a Hugging Face id.
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// Where to listen [default: 127.0.0.1:8470].
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Let anyone who can reach an address beyond loopback use the server without a key.
    #[arg(long)]
    allow_keyless: bool,
    /// Threads for the models [default: one per free core].
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Allow one more plugin, under the name in its manifest.
    #[arg(long, value_name = "FILE.wasm")]
    allow_plugin: Vec<PathBuf>,
    /// Load the config, its plugins and each model, and then exit without listening.
    #[arg(long)]
    check: bool,
    /// A Jinja file to use in place of the one model's own chat template.
    #[arg(long, value_name = "FILE")]
    chat_template: Option<PathBuf>,
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// Log what plugins write, which can quote prompts and output.
    #[arg(long)]
    pub log_plugins: bool,
}

/// The settings that a reload can't change.
#[derive(PartialEq)]
struct Startup {
    listen: String,
    threads: Option<NonZeroUsize>,
    max_loaded: NonZeroUsize,
    models: Vec<config::ModelConfig>,
}

impl Startup {
    fn of(Config { server, models, .. }: &Config) -> Self {
        let mut models = models.clone();
        models.iter_mut().for_each(|model| model.queue = None);
        Self {
            listen: server.listen.clone(),
            threads: server.threads,
            max_loaded: server.max_loaded,
            models,
        }
    }

    fn service(&self, rules: Rules) -> Result<Service> {
        let listing =
            |model: &config::ModelConfig| Listing::new(model.clone(), model.options(self.threads));
        Service::new(self.models.iter().map(listing).collect(), self.max_loaded.get(), rules)
    }
}

impl Serve {
    pub fn run(self) -> Result<()> {
        heap::bound_what_is_kept();
        let runtime = tokio::runtime::Runtime::new()?;
        let inside_runtime = runtime.enter();
        // From the start, or one during a long load would end the process.
        let hangups = signal(SignalKind::hangup())?;
        let config = self.read_config()?;
        let startup = Startup::of(&config);
        let cannot_listen = || format!("cannot listen on {}", startup.listen);
        let address = resolve(&startup.listen).with_context(cannot_listen)?;
        let rules = self.load_rules(&config, address)?;
        if self.check {
            startup.service(rules)?.check()?;
            println!("The config, its plugins and its models are in order.");
            return Ok(());
        }
        let socket = reserve(address).with_context(cannot_listen)?;
        tracing::info!("llama.cpp uses {}", logitbox_engine::cpu_features());
        let service = startup.service(rules)?.start()?;

        let mut terminations = signal(SignalKind::terminate())?;
        let listener = socket.listen(BACKLOG).with_context(cannot_listen)?;
        tracing::info!("listening on http://{}", listener.local_addr()?);
        runtime.spawn(self.reload_on(hangups, Arc::clone(&service), startup, address));
        runtime.spawn(heap::trim_when_idle(Arc::clone(&service.metrics)));
        let stop = async move { _ = terminations.recv().await };
        runtime.block_on(http::serve(listener, api::router(), service, stop));
        drop(inside_runtime);
        runtime.shutdown_timeout(LAST_WAIT);
        Ok(())
    }

    async fn reload_on(
        self,
        mut hangups: Signal,
        service: Arc<Service>,
        startup: Startup,
        address: SocketAddr,
    ) {
        while hangups.recv().await.is_some() {
            let reloaded = tokio::task::block_in_place(|| {
                let config = self.read_config()?;
                // A tunnel arrives on loopback too, and an empty file is a valid config.
                let drops_keys = config.keys.is_empty() && !service.rules().keys.is_empty();
                ensure!(
                    !drops_keys || config.server.allow_keyless,
                    "removing the last key needs `allow_keyless`"
                );
                service.reload(self.load_rules(&config, address)?)?;
                anyhow::Ok(Startup::of(&config))
            });
            let outcome = if reloaded.is_ok() { "applied" } else { "refused" };
            service.metrics.reloads.get_or_create(&label("outcome", outcome)).inc();
            match reloaded {
                Ok(now) if now == startup => tracing::info!("reloaded"),
                Ok(_) => tracing::warn!(
                    "reloaded, but listen, threads, max_loaded and [[models]] need a restart"
                ),
                Err(error) => {
                    tracing::error!(
                        reason = format!("{error:#}"),
                        "the reload is refused, and nothing has changed"
                    );
                }
            }
        }
    }

    /// The file, with the flags applied.
    fn read_config(&self) -> Result<Config> {
        let mut config = Config::load(self.config.as_deref())?;
        if let Some(model) = &self.model {
            config.select_model(model);
        }
        ensure!(
            self.chat_template.is_none() || config.models.len() == 1,
            "--chat-template is for one model; with several, set `chat_template` under [[models]]"
        );
        config
            .models
            .iter_mut()
            .try_for_each(|model| model.read_template(self.chat_template.as_deref()))?;
        let server = &mut config.server;
        server.listen = self.listen.clone().unwrap_or(server.listen.clone());
        server.threads = self.threads.or(server.threads);
        server.allow_keyless |= self.allow_keyless;
        Ok(config)
    }

    fn load_rules(&self, config: &Config, address: SocketAddr) -> Result<Rules> {
        ensure!(
            address.ip().to_canonical().is_loopback()
                || !config.keys.is_empty()
                || config.server.allow_keyless,
            "without keys, anyone who can reach {address} could use the server. Add one with \
             `logitbox key new`, or accept that with --allow-keyless or `allow_keyless = true` under [server]"
        );
        http::check_lists(&config.server)?;
        Rules::new(config, self.load_plugins(config)?)
    }

    fn load_plugins(&self, config: &Config) -> Result<Catalog> {
        let catalog = Catalog::for_server(&config.plugins, &self.allow_plugin)?;
        let names: Vec<_> = catalog.plugins.keys().map(String::as_str).collect();
        tracing::info!("plugins: {}", names.join(", "));
        Ok(catalog)
    }
}

fn resolve(address: &str) -> Result<SocketAddr> {
    address.to_socket_addrs()?.next().context("the name has no address")
}

/// Finds a taken port before a long download, yet refuses connections until the models are ready.
fn reserve(address: SocketAddr) -> Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
