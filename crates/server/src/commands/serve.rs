//! `logitbox serve`: from flags and a file to a running server, which signals then steer.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpSocket;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::api::native::generate::GenerateRequest;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::metrics::label;
use crate::service::Service;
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
    /// Serve only the models named so: a configured or stored one, a GGUF file, a safetensors folder
    /// or a Hugging Face id. The first is the default.
    #[arg(long, value_name = "M")]
    model: Vec<String>,
    /// Tokens per sequence, prompt and output together [default: the model's own, up to 32768].
    #[arg(long, value_name = "N")]
    context: Option<NonZeroUsize>,
    /// Sequences at once, for each model [default: 4].
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// A web page or app that may use the server, such as https://app.example.
    #[arg(long, alias = "origins", value_name = "ORIGIN", value_delimiter = ',')]
    origin: Option<Vec<String>>,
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
}

impl Startup {
    fn of(Config { server, .. }: &Config) -> Self {
        Self {
            listen: server.listen.clone(),
            threads: server.threads,
            max_loaded: server.max_loaded,
        }
    }
}

impl Serve {
    pub fn run(self) -> Result<()> {
        heap::bound_what_is_kept();
        let runtime = tokio::runtime::Runtime::new()?;
        let inside_runtime = runtime.enter();
        // From the start, or one during a long load would end the process.
        let hangups = signal(SignalKind::hangup())?;
        let (config, address) = self.read_config(None)?;
        let startup = Startup::of(&config);
        let cannot_listen = || format!("cannot listen on {}", startup.listen);
        let service = Service::new(&config, self.load_plugins(&config)?)?;
        if self.check {
            service.check()?;
            println!("The config, its plugins and its models are in order.");
            return Ok(());
        }
        let socket = reserve(address).with_context(cannot_listen)?;
        let kernels = logitbox_engine::instruction_set().unwrap_or("none");
        tracing::info!(kernels, "llama.cpp uses {}", logitbox_engine::cpu_features());
        let service = service.start()?;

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
                let (config, _) = self.read_config(Some(address))?;
                service.rules().check_successor(&config)?;
                service.reload(&config, self.load_plugins(&config)?)?;
                anyhow::Ok(Startup::of(&config))
            });
            let outcome = if reloaded.is_ok() { "applied" } else { "refused" };
            service.metrics.reloads.get_or_create(&label("outcome", outcome)).inc();
            match reloaded {
                Ok(now) if now == startup => tracing::info!("reloaded"),
                Ok(_) => {
                    tracing::warn!("reloaded, but listen, threads and max_loaded need a restart")
                }
                Err(error) => {
                    tracing::error!(
                        reason = format!("{error:#}"),
                        "the reload is refused, and nothing has changed"
                    );
                }
            }
        }
    }

    /// The file, with the flags applied. A running server keeps its `address`.
    fn read_config(&self, address: Option<SocketAddr>) -> Result<(Config, SocketAddr)> {
        let mut config = Config::load(self.config.as_deref())?;
        if !self.model.is_empty() {
            config = config.with_only(&self.model)?;
        }
        ensure!(
            self.chat_template.is_none() || config.models.len() == 1,
            "--chat-template is for one model; with several, set `chat_template` under [[models]]"
        );
        for model in &mut config.models {
            model.read_template(self.chat_template.as_deref())?;
        }
        for preset in &config.presets {
            let checked = GenerateRequest::check_options(preset);
            checked.with_context(|| format!("the preset {:?}", preset.name))?;
        }
        let server = &mut config.server;
        server.listen = self.listen.clone().unwrap_or(server.listen.clone());
        server.threads = self.threads.or(server.threads);
        server.allow_keyless |= self.allow_keyless;
        server.origins = self.origin.clone().unwrap_or(server.origins.clone());
        http::check_lists(server)?;

        let address = address.map_or_else(|| resolve(&server.listen), Ok);
        let address = address.with_context(|| format!("cannot listen on {}", server.listen))?;
        let is_loopback = address.ip().to_canonical().is_loopback();
        ensure!(
            is_loopback || !config.keys.is_empty() || server.allow_keyless,
            "without keys, anyone who can reach {address} could use the server. Add one with \
             `logitbox key new`, or accept that with --allow-keyless or `allow_keyless = true` under [server]"
        );
        // A server for other people offers only what its operator has chosen.
        config.for_stored.take_if(|_| !is_loopback || !config.keys.is_empty());
        config.override_models(self.context, self.parallel);
        Ok((config, address))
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
