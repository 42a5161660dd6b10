//! The one file that configures a node.

pub(crate) mod hints;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use libp2p::Multiaddr;
use libp2p::pnet::PreSharedKey;
use serde::{Deserialize, Deserializer, de};
use url::Url;
use warchain_common::{Code, Result, state_file};
use warchain_formats::keys::PublicKey;
use warchain_store::{self, IoContext, durable};

use crate::NetworkError::InvalidConfig;
use crate::{Readers, check_base_url, parse_address};

const VERSION: u64 = 1;
const TEMPLATE: &str = include_str!("config.toml");
const MAX_NAME_BYTES: usize = 200;
const DAY_SECONDS: u32 = 24 * 3600;
const DEFAULT_SWARM_KEY: &str = "swarm.key";

/// A repository's `config.toml`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    version: u64,
    #[serde(deserialize_with = "some_addresses")]
    pub listen: Option<Vec<Multiaddr>>,
    #[serde(deserialize_with = "addresses")]
    pub announce: Vec<Multiaddr>,
    #[serde(deserialize_with = "addresses")]
    pub peers: Vec<Multiaddr>,
    #[serde(deserialize_with = "addresses")]
    pub relays: Vec<Multiaddr>,
    pub relay: bool,
    pub mdns: bool,
    pub swarm_key: PathBuf,
    #[serde(deserialize_with = "dns_server")]
    pub dns_server: Option<SocketAddr>,
    pub http: Option<String>,
    #[serde(deserialize_with = "origin")]
    pub http_url: Option<Url>,
    pub replay: Option<String>,
    #[serde(deserialize_with = "origin")]
    pub replay_url: Option<Url>,
    pub closed_replay: Option<String>,
    #[serde(deserialize_with = "origin")]
    pub closed_url: Option<Url>,
    pub replay_fetches: bool,
    #[serde(deserialize_with = "size")]
    pub cache: u64,
    pub hints: bool,
    #[serde(deserialize_with = "name")]
    pub name: String,
    #[serde(deserialize_with = "readers")]
    pub readers: Readers,
    #[serde(deserialize_with = "archives")]
    pub archives: Vec<String>,
    pub wacz_roots: String,
    #[serde(deserialize_with = "size")]
    pub upload_limit: u64,
    pub max_connections: u32,
    #[serde(deserialize_with = "size")]
    pub max_fetch_bytes: u64,
    pub max_fetch_blocks: u64,
    pub follow_seconds: u32,
    pub partners: Vec<PublicKey>,
    pub authorities: Vec<PublicKey>,
    #[serde(deserialize_with = "size")]
    pub quota: u64,
    pub grace_seconds: u32,
    pub audit_seconds: u32,
    pub scrub_seconds: u32,
    #[serde(deserialize_with = "size")]
    pub scrub_rate: u64,
    pub undo_seconds: u32,
    #[serde(deserialize_with = "smtp_url")]
    pub smtp_url: Option<Url>,
    pub smtp_from: String,
    pub smtp_password_file: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            version: VERSION,
            listen: None,
            announce: Vec::new(),
            peers: Vec::new(),
            relays: Vec::new(),
            relay: false,
            mdns: false,
            swarm_key: DEFAULT_SWARM_KEY.into(),
            dns_server: None,
            http: None,
            http_url: None,
            replay: None,
            replay_url: None,
            closed_replay: None,
            closed_url: None,
            replay_fetches: true,
            cache: 128 << 20,
            hints: true,
            name: String::new(),
            readers: Readers::Anyone,
            archives: Vec::new(),
            wacz_roots: String::new(),
            upload_limit: 0,
            max_connections: 512,
            max_fetch_bytes: 4 << 40,
            max_fetch_blocks: 50_000_000,
            follow_seconds: 600,
            partners: Vec::new(),
            authorities: Vec::new(),
            quota: 0,
            grace_seconds: 3 * DAY_SECONDS,
            audit_seconds: DAY_SECONDS,
            scrub_seconds: 30 * DAY_SECONDS,
            scrub_rate: 50_000_000,
            undo_seconds: 30 * DAY_SECONDS,
            smtp_url: None,
            smtp_from: String::new(),
            smtp_password_file: String::new(),
        }
    }
}

impl Config {
    /// The settings of the repository in `folder`, or the defaults if it has none.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = Self::path(folder);
        state_file::require_not_lost(&path)?;
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            text => text.context("read", &path)?,
        };
        let config: Self = warchain_common::text::parse_toml(&text)
            .map_err(|cause| InvalidConfig.because(format!("{}, {cause}", path.display())))?;
        match config.version {
            VERSION => Ok(config),
            version => {
                Err(warchain_store::Error::Version { what: path.display().to_string(), version }.into())
            }
        }
    }

    pub fn exists(folder: &Path) -> bool {
        Self::path(folder).exists()
    }

    /// Whether the file gives a quota, be it 0.
    pub fn sets_quota(folder: &Path) -> bool {
        let text = fs::read_to_string(Self::path(folder)).unwrap_or_default();
        toml::from_str::<toml::Table>(&text).is_ok_and(|settings| settings.contains_key("quota"))
    }

    /// Writes the commented file, unless there is one.
    pub fn create(folder: &Path) -> Result<()> {
        let path = Self::path(folder);
        if !path.try_exists().context("open", &path)? {
            durable::replace(&path, TEMPLATE.as_bytes())?;
        }
        Ok(())
    }

    /// The key of the private network. One that is named and absent is an error, since the node
    /// would otherwise open itself to everyone.
    pub fn read_swarm_key(&self, folder: &Path) -> Result<Option<PreSharedKey>> {
        let path = folder.join(&self.swarm_key);
        state_file::require_not_lost(&path)?;
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.swarm_key == *DEFAULT_SWARM_KEY => {
                return Ok(None);
            }
            text => text.context("read the swarm key", &path)?,
        };
        let words: Vec<_> = text.trim_start_matches('\u{feff}').split_whitespace().collect();
        let mut key = [0; 32];
        match words[..] {
            ["/key/swarm/psk/1.0.0/", "/base16/", digits]
                if hex::decode_to_slice(digits, &mut key).is_ok() =>
            {
                Ok(Some(PreSharedKey::new(key)))
            }
            _ => Err(InvalidConfig.because(format!(
                "{} is not a swarm key: expected the lines /key/swarm/psk/1.0.0/, /base16/, and 64 hex digits",
                path.display()
            ))),
        }
    }

    fn path(folder: &Path) -> PathBuf {
        folder.join("config.toml")
    }
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Multiaddr>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    texts.iter().map(|text| parse_address(text).map_err(de::Error::custom)).collect()
}

fn smtp_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let is_usable = |url: &Url| {
        ["smtp", "smtps"].contains(&url.scheme())
            && url.has_host()
            && url.password().is_none()
            && url.query().is_none_or(|it| it == "tls=off")
    };
    let expected =
        "expected smtp://USER@HOST:PORT or smtps://USER@HOST:PORT, with any password in smtp_password_file";
    let url = (!text.is_empty())
        .then(|| Url::parse(&text).ok().filter(is_usable).ok_or_else(|| de::Error::custom(expected)));
    url.transpose()
}

fn some_addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Multiaddr>>, D::Error> {
    addresses(deserializer).map(Some)
}

fn origin<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let url =
        (!text.is_empty()).then(|| check_base_url(text.trim())).transpose().map_err(de::Error::custom)?;
    if url
        .as_ref()
        .is_some_and(|url| url.path() != "/" || url.query().is_some() || text.len() > MAX_NAME_BYTES)
    {
        return Err(de::Error::custom(
            "expected a scheme and a host with no path, such as https://archive.example",
        ));
    }
    Ok(url)
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = Some(String::deserialize(deserializer)?).filter(|name| name.len() <= MAX_NAME_BYTES);
    name.ok_or_else(|| de::Error::custom(format!("expected a name of up to {MAX_NAME_BYTES} bytes")))
}

/// A number of bytes, or text such as "500 GB" or "1.5TiB".
fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Size {
        Bytes(u64),
        Text(String),
    }
    let refused = || de::Error::custom("expected a number of bytes, or a size such as \"500 GB\"");
    match Size::deserialize(deserializer).map_err(|_| refused())? {
        Size::Bytes(bytes) => Ok(bytes),
        Size::Text(text) => warchain_common::text::parse_size(&text).ok_or_else(refused),
    }
}

fn archives<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let checked = |text: &String| check_base_url(text.trim()).map(|_| text.trim().to_owned());
    Vec::<String>::deserialize(deserializer)?
        .iter()
        .map(|it| checked(it).map_err(de::Error::custom))
        .collect()
}

fn dns_server<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.is_empty() {
        return Ok(None);
    }
    let server = text.parse().or_else(|_| text.parse().map(|host| SocketAddr::new(host, 53)));
    server.map(Some).map_err(|_| de::Error::custom("expected an IP address, with or without a port"))
}

fn readers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Readers, D::Error> {
    let word = String::deserialize(deserializer)?.trim().to_lowercase();
    Readers::deserialize(serde::de::value::StrDeserializer::new(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Config> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(Config::path(folder.path()), text).unwrap();
        Config::read(folder.path())
    }

    #[test]
    fn the_template_shows_the_defaults() {
        assert_eq!(read(TEMPLATE).unwrap(), Config::default());
        let settings =
            TEMPLATE.lines().filter_map(|line| line.strip_prefix("# ").filter(|it| it.contains(" = ")));
        let shown = read(&settings.collect::<Vec<_>>().join("\n")).unwrap();
        assert!(shown.listen.is_some() && shown.http.is_some() && shown.replay.is_some());
        assert!(shown.closed_replay.is_some());
        assert_eq!(
            Config { listen: None, http: None, replay: None, closed_replay: None, ..shown },
            Config::default()
        );
    }

    #[test]
    fn a_file_from_a_windows_editor_reads_the_same() {
        assert!(read("\u{feff}# note\r\n\r\nmdns = true\r\n").unwrap().mdns);
        assert_eq!(read("upload_limit = '10 MB'").unwrap().upload_limit, 10_000_000);
        assert_eq!(read("readers = 'On-Site'").unwrap().readers, Readers::OnSite);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, cause) in [
            ("\nmdsn = true", "line 2: unknown field `mdsn`"),
            ("peers = [\"192.0.2.1:4737\"]", "is not an address"),
            ("\n\nrelay = \"yes\"", "line 3"),
            ("partners = ['12D3KooWAbc']", "that is a peer id"),
            ("closed_url = 'https://closed.example/a'", "with no path"),
            ("version = 2", "upgrade warchain"),
        ] {
            let message = read(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
