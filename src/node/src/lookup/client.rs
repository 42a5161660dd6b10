//! An HTTP client with a deadline and a size limit, which refuses private addresses.

use std::io::Read;
use std::sync::Arc;
use std::time::Instant;

use ureq::config::Config;
use ureq::http::{HeaderMap, Uri};
use ureq::tls::TlsConfig;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, ResponseExt};
use warchain_common::Result;
use warchain_common::ip_address::is_public;

const AGENT: &str = concat!("warchain/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: u32 = 8;

pub struct HttpClient {
    agent: Agent,
    deadline: Instant,
}

pub(crate) struct HttpResponse {
    pub status: u16,
    /// Where it came from, after redirects.
    pub url: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub is_cut: bool,
}

/// Checks the addresses that are really dialled, so that neither a redirect nor DNS can bypass the check.
#[derive(Debug)]
struct PublicAddressResolver {
    private_host: Option<String>,
}

impl HttpClient {
    /// Only `private_host` may have an address that is not public.
    pub fn new(private_host: Option<String>, deadline: Instant) -> Self {
        #[expect(deprecated, reason = "QUIC already brings ring, and the other provider is a large C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = Config::builder()
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
            .proxy(None)
            .user_agent(AGENT)
            .max_redirects(MAX_REDIRECTS)
            .http_status_as_error(false)
            .build();
        Self {
            agent: Agent::with_parts(config, DefaultConnector::new(), PublicAddressResolver { private_host }),
            deadline,
        }
    }

    /// Returns the status. No redirect is followed.
    pub fn post_json(&self, url: &str, body: &[u8]) -> Result<u16, String> {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let request = self
            .agent
            .post(url)
            .content_type("application/json")
            .config()
            .max_redirects(0)
            .timeout_global(Some(time_left));
        Ok(request.build().send(body).map_err(describe_error)?.status().as_u16())
    }

    /// The error is a message for a person.
    pub(crate) fn get(&self, url: &str, accept: &str, max_bytes: u64) -> Result<HttpResponse, String> {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let request =
            self.agent.get(url).header("accept", accept).config().timeout_global(Some(time_left)).build();
        let response = request.call().map_err(describe_error)?;
        let url = response.get_uri().to_string();
        let ((head, content), mut body) = (response.into_parts(), Vec::new());
        content
            .into_reader()
            .take(max_bytes)
            .read_to_end(&mut body)
            .map_err(|cause| describe_error(cause.into()))?;
        let is_cut = body.len() as u64 == max_bytes;
        Ok(HttpResponse { status: head.status.as_u16(), url, headers: head.headers, body, is_cut })
    }
}

fn describe_error(error: ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => "it did not answer in time".to_owned(),
        ureq::Error::Io(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

impl Resolver for PublicAddressResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        let is_excepted =
            self.private_host.as_deref().zip(uri.host()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
        match addresses.iter().find(|address| !is_excepted && !is_public(address.ip())) {
            None => Ok(addresses),
            Some(address) => {
                Err(std::io::Error::other(format!("it leads to the private address {}", address.ip())).into())
            }
        }
    }
}
