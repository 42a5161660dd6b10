//! Posting an alert as JSON, whose `text` Slack and Mattermost display.

use std::time::{Duration, Instant};

use url::Url;

use super::message::{Message, NotSent};
use crate::lookup::client::HttpClient;

const CALL_TIME: Duration = Duration::from_secs(10);

pub(super) fn post(url: &str, may_be_private: bool, message: &Message) -> Result<(), NotSent> {
    let mut body = message.fields.clone();
    body["text"] = message.chat_text().into();
    let host =
        Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).filter(|_| may_be_private);
    let answer =
        HttpClient::new(host, Instant::now() + CALL_TIME).post_json(url, body.to_string().as_bytes());
    match answer.map_err(NotSent::Unavailable)? {
        200..300 => Ok(()),
        status @ (400 | 413 | 422) => Err(NotSent::Rejected(format!("it answers with status {status}"))),
        status => Err(NotSent::Unavailable(format!("it answers with status {status}"))),
    }
}
