use std::collections::HashSet;
use std::net::ToSocketAddrs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use axum::serve::ListenerExt;
use tokio::net::TcpSocket;

use crate::catalog::Catalog;
use crate::config::{Config, Key, PluginConfig};
use crate::http::{self, Pages};
use crate::service::{Listing, Service};

/// Connections that the system holds before the server accepts them.
const BACKLOG: u32 = 1024;

#[derive(clap::Args)]
pub struct Serve {
    /// The config file. Flags override it.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve this model only: a configured name, a GGUF file, a safetensors folder or a Hugging Face id.
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// Where to listen [default: 127.0.0.1:8470].
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Threads for each model [default: one per core].
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Allow one more plugin, under the name in its manifest.
    #[arg(long, value_name = "FILE.wasm")]
    allow_plugin: Vec<PathBuf>,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let mut config = Config::load(self.config.as_deref())?;
        if let Some(model) = &self.model {
            config.select_model(model);
        }
        let runtime = tokio::runtime::Runtime::new()?;
        let _inside_runtime = runtime.enter();
        let address = self.listen.as_ref().unwrap_or(&config.server.listen);
        let socket = reserve(address).with_context(|| format!("cannot listen on {address}"))?;
        let address = socket.local_addr()?;

        let catalog = self.load_plugins(&config)?;
        check_keys(&config.keys, &catalog)?;
        tracing::info!("llama.cpp uses {}", logitbox_engine::cpu_features());
        let threads = self.threads.or(config.server.threads);
        let pages = Pages::new(&config.server, !config.keys.is_empty())?;
        let listings = config.models.into_iter().map(|model| {
            let options = model.options(threads);
            Listing::new(model, options)
        });
        let service = Service::start(listings.collect(), config.server.max_loaded.get(), catalog)?;

        if config.keys.is_empty() && !address.ip().is_loopback() {
            tracing::warn!("there are no [[keys]], so anyone who can reach {address} can use it");
        }
        let listener =
            socket.listen(BACKLOG).with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!("listening on http://{address}");
        // Each token is a small write that must not wait for the next.
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let router = http::router(service, config.keys, pages);
        Ok(runtime.block_on(axum::serve(listener, router).into_future())?)
    }

    fn load_plugins(&self, config: &Config) -> Result<Catalog> {
        let mut catalog = Catalog::load(&config.plugins.allowed)?;
        let mut added = HashSet::new();
        for path in &self.allow_plugin {
            let plugin = catalog.load_file(path, &config.plugins.limits)?;
            let name = plugin.manifest().name.clone();
            ensure!(added.insert(name.clone()), "two plugin files are named `{name}`");
            let is_plain = |c: &PluginConfig| {
                c.path.is_none() && c.pin.is_none() && c.limits == config.plugins.limits
            };
            ensure!(
                config.plugins.allowed.get(&name).is_none_or(is_plain),
                "{} is named `{name}`, which has settings of its own under [plugins.{name}]",
                path.display()
            );
            if catalog.plugins.insert(name.clone(), plugin).is_some() {
                tracing::warn!("{} replaces the bundled plugin `{name}`", path.display());
            }
        }
        let names: Vec<_> = catalog.plugins.keys().map(String::as_str).collect();
        tracing::info!("plugins: {}", names.join(", "));
        Ok(catalog)
    }
}

/// Finds a taken port before a long download, yet refuses connections until the models are ready.
fn reserve(address: &str) -> Result<TcpSocket> {
    let address = address.to_socket_addrs()?.next().context("the name has no address")?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    Ok(socket)
}

fn check_keys(keys: &[Key], catalog: &Catalog) -> Result<()> {
    for key in keys {
        for plugin in key.plugins.iter().flatten() {
            let (name, allowed) = (&key.name, catalog.plugins.contains_key(plugin));
            ensure!(allowed, "the key {name:?} lists `{plugin}`, which is not an allowed plugin");
        }
    }
    Ok(())
}
