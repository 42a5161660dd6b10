//! Sending an alert through the SMTP server that `config.toml` names.

use std::path::Path;
use std::time::Duration;

use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::Credentials;
use lettre::{Address, SmtpTransport, Transport};
use percent_encoding::percent_decode_str;
use warchain_common::text::{excerpt, printable};
use warchain_common::{Code, Result};
use warchain_network::Config;
use warchain_store::IoContext;

use super::message::{Message, NotSent};
use crate::error::NodeError;

const CALL_TIME: Duration = Duration::from_secs(10);

/// The mail server, and the sender's address.
pub(crate) struct Mailer {
    transport: SmtpTransport,
    from: Mailbox,
}

pub(crate) fn check_address(address: &str) -> Result<()> {
    let is_address = address.parse::<Address>().is_ok();
    NodeError::InvalidRequest.unless(
        is_address,
        &format!("{:?} is not an e-mail address, such as desk@example.org", excerpt(address)),
    )
}

impl Mailer {
    /// Reads the settings anew, so that a mistake in them is mended without a restart.
    pub fn of(repository: &Path) -> Result<Self> {
        let (config, refuse) =
            (Config::read(repository)?, |cause: &str| NodeError::InvalidRequest.because(cause));
        let url =
            config.smtp_url.ok_or_else(|| refuse("e-mail needs smtp_url and smtp_from in config.toml"))?;
        let from = config
            .smtp_from
            .parse()
            .map_err(|_| refuse("smtp_from in config.toml is not an e-mail address"))?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback());
        if url.query().is_some() && !is_local && !url.username().is_empty() {
            return Err(refuse(
                "smtp_url has a user and ?tls=off, which would send the password unencrypted",
            ));
        }
        let builder = match url.scheme() {
            "smtps" => SmtpTransport::relay(host),
            _ if is_local || url.query().is_some() => Ok(SmtpTransport::builder_dangerous(host)),
            _ => SmtpTransport::starttls_relay(host),
        };
        let mut builder = builder
            .map_err(|cause| refuse(&format!("smtp_url cannot be used: {cause}")))?
            .timeout(Some(CALL_TIME));
        if let Some(port) = url.port() {
            builder = builder.port(port);
        }
        if !url.username().is_empty() {
            let cause = "smtp_url has a user, so config.toml needs smtp_password_file too";
            NodeError::InvalidRequest.unless(!config.smtp_password_file.is_empty(), cause)?;
            let path = repository.join(&config.smtp_password_file);
            let password = std::fs::read_to_string(&path).context("read", &path)?;
            let user = percent_decode_str(url.username()).decode_utf8_lossy().into_owned();
            let password = password.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            builder = builder.credentials(Credentials::new(user, password.to_owned()));
        }
        Ok(Self { transport: builder.build(), from })
    }

    pub(super) fn send(&self, to: &str, id: &str, message: &Message) -> Result<(), NotSent> {
        let rejected = |cause: &dyn std::fmt::Display| NotSent::Rejected(cause.to_string());
        let event = message.fields["verdict"].as_str().unwrap_or("cannot be fetched");
        let page = message.page.as_deref().map_or("watched pages".into(), excerpt);
        let mail = lettre::Message::builder()
            .from(self.from.clone())
            .to(to.parse().map_err(|cause| rejected(&cause))?)
            .subject(format!("[warchain] {event}: {}", printable(&page)))
            // Mail programs show a message only once if it comes again with this id.
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            .header(ContentType::TEXT_PLAIN)
            .body(message.plain_text())
            .map_err(|cause| rejected(&cause))?;
        self.transport.send(&mail).map(drop).map_err(|cause| match cause.status().map(u16::from) {
            Some(552 | 554) => rejected(&cause),
            _ => NotSent::Unavailable(cause.to_string()),
        })
    }
}
