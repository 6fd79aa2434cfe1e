//! Posts to a webhook. Each chat service has its own body, its own limit and its own way to refuse.

use std::io::Read;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::fmt::rfc2822;
use reqwest::blocking::Response;
use reqwest::{Method, StatusCode, header};
use serde_json::{Value, json};
use url::Url;

use crate::model::printable_line;
use crate::package::Http;
use crate::spec::WebhookFormat;

const LONGEST_ANSWER: u64 = 16 * 1024;
/// In characters.
const LONGEST_REASON: usize = 200;
/// A server cannot hold a message back for longer than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
/// Discord's flag for a message whose links get no previews.
const SUPPRESS_EMBEDS: u32 = 4;

/// The server will never take this one parcel, though it may take the next.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(String);

/// The server has refused, and has said when to try again.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Deferred {
    why: String,
    pub pause: Duration,
}

/// What a server has answered.
struct Answer {
    status: StatusCode,
    retry_after: Option<String>,
    body: String,
}

/// `line` is what people read, and must be free of markup. `fields` is all of it, for a program.
pub fn post(
    http: &Http,
    url: &Url,
    format: Option<WebhookFormat>,
    line: &str,
    fields: String,
) -> Result<()> {
    let format = format.unwrap_or_else(|| WebhookFormat::of_address(url));
    let mut url = url.clone();
    // Without this, Discord answers before it knows whether it has kept the message.
    if format == WebhookFormat::Discord && url.query_pairs().all(|(key, _)| key != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
    let json = body(format, line).map_or(fields, |body| body.to_string());
    ensure_taken(format, http.send_json(Method::POST, &url, json)?)
}

pub fn ensure_taken(format: WebhookFormat, response: Response) -> Result<()> {
    let retry_after = response.headers().get(header::RETRY_AFTER);
    let mut answer = Answer {
        status: response.status(),
        retry_after: retry_after.and_then(|it| Some(it.to_str().ok()?.trim().to_owned())),
        body: String::new(),
    };
    // Another server's answer may never end, and says nothing that we could read.
    if format != WebhookFormat::Json {
        let mut bytes = Vec::new();
        response.take(LONGEST_ANSWER).read_to_end(&mut bytes)?;
        answer.body = String::from_utf8_lossy(&bytes).trim().to_owned();
    }
    let Some(why) = answer.refusal(format) else {
        return Ok(());
    };
    if let Some(pause) = answer.pause(Timestamp::now()) {
        bail!(Deferred { why, pause });
    }
    // A chat service gets a body that it takes, so its refusal is about the address, and is mended
    // there.
    if format == WebhookFormat::Json && matches!(answer.status.as_u16(), 400 | 413 | 422) {
        bail!(Rejected(why));
    }
    bail!(why)
}

/// The limits are in bytes. Discord's is in characters, of which there are never more.
fn body(format: WebhookFormat, line: &str) -> Option<Value> {
    Some(match format {
        WebhookFormat::Json => return None,
        WebhookFormat::Slack => json!({
            "text": within(line, 4_000).replace('&', "&amp;"),
            "unfurl_links": false,
            "unfurl_media": false,
        }),
        WebhookFormat::Discord => json!({
            "content": within(line, 2_000),
            "allowed_mentions": { "parse": [] },
            "flags": SUPPRESS_EMBEDS,
        }),
        WebhookFormat::Teams => {
            // A card shows a `TextRun` as it is, apart from functions in double braces.
            let run =
                json!({ "type": "TextRun", "text": within(line, 12_000).replace("{{", "{ {") });
            let card = json!({
                "type": "AdaptiveCard",
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "version": "1.2",
                "body": [{ "type": "RichTextBlock", "inlines": [run] }],
            });
            let kind = "application/vnd.microsoft.card.adaptive";
            json!({
                "type": "message",
                "attachments": [{ "contentType": kind, "contentUrl": null, "content": card }],
            })
        }
        WebhookFormat::GoogleChat => json!({ "text": within(line, 4_096) }),
        WebhookFormat::Feishu => {
            json!({ "msg_type": "text", "content": { "text": within(line, 9_000) } })
        }
        WebhookFormat::Dingtalk => {
            json!({ "msgtype": "text", "text": { "content": within(line, 4_000) } })
        }
        WebhookFormat::Wecom => {
            json!({ "msgtype": "text", "text": { "content": within(line, 2_048) } })
        }
    })
}

/// A code span that is cut off is closed again, or what is in it would count as markup.
fn within(line: &str, limit: usize) -> String {
    if line.len() <= limit {
        return line.to_owned();
    }
    let kept = &line[..line.floor_char_boundary(limit - "…`".len())];
    let is_in_span = kept.matches('`').count() % 2 == 1;
    format!("{kept}…{}", if is_in_span { "`" } else { "" })
}

impl Answer {
    /// Why the message was not taken. Some services say that under a status of 200.
    fn refusal(&self, format: WebhookFormat) -> Option<String> {
        let fields: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let is_taken = match format {
            WebhookFormat::Feishu => {
                fields.get("code").or(fields.get("StatusCode")) == Some(&json!(0))
            }
            WebhookFormat::Dingtalk | WebhookFormat::Wecom => fields["errcode"] == 0,
            // A workflow answers with nothing. An old connector answers with 1, or with its error.
            WebhookFormat::Teams => {
                matches!(self.body.as_str(), "" | "1")
                    || fields.is_object() && fields["error"].is_null()
            }
            WebhookFormat::Slack => fields["ok"] != false,
            WebhookFormat::Discord | WebhookFormat::GoogleChat | WebhookFormat::Json => true,
        };
        if self.status.is_success() && is_taken {
            return None;
        }
        let code = fields.get("errcode").or(fields.get("code"));
        let reasons = [
            &fields["errmsg"],
            &fields["msg"],
            &fields["message"],
            &fields["error"]["message"],
        ];
        let reason = reasons
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or(&self.body);
        let mut why = format!("the server answered {}", self.status);
        why.extend(code.map(|code| format!(" with the error {code:.LONGEST_REASON$}")));
        if !reason.is_empty() {
            why += &format!(": {reason:.LONGEST_REASON$}");
        }
        Some(printable_line(&why))
    }

    /// `Retry-After` has seconds or a date. Discord has the seconds in its body too.
    fn pause(&self, now: Timestamp) -> Option<Duration> {
        let until_date = |text: &str| {
            let date = rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            Some(date.duration_since(now).as_secs_f64())
        };
        let in_header = |text: &str| text.parse().ok().or_else(|| until_date(text));
        let in_body = || serde_json::from_str::<Value>(&self.body).ok()?["retry_after"].as_f64();
        let seconds = self
            .retry_after
            .as_deref()
            .and_then(in_header)
            .or_else(in_body)?;
        Duration::try_from_secs_f64(seconds.min(LONGEST_PAUSE.as_secs_f64())).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::WebhookFormat::*;
    use super::*;

    fn answer(status: u16, body: &str) -> Answer {
        Answer {
            status: StatusCode::from_u16(status).unwrap(),
            retry_after: None,
            body: body.into(),
        }
    }

    #[test]
    fn each_service_refuses_in_its_own_way() {
        let cases = [
            (Slack, 200, "ok", None),
            (Slack, 404, "no_service", Some("404 Not Found: no_service")),
            (Discord, 200, r#"{"id":"1"}"#, None),
            (
                Discord,
                404,
                r#"{"message":"Unknown Webhook","code":10015}"#,
                Some("10015: Unknown Webhook"),
            ),
            (Teams, 202, "", None),
            (Teams, 200, "1", None),
            (
                Teams,
                200,
                "Teams endpoint returned HTTP error 429",
                Some("HTTP error 429"),
            ),
            (
                GoogleChat,
                400,
                r#"{"error":{"message":"API key not valid"}}"#,
                Some(": API key not valid"),
            ),
            (Feishu, 200, r#"{"code":0,"msg":"success"}"#, None),
            (Feishu, 200, r#"{"StatusCode":0}"#, None),
            (
                Feishu,
                200,
                r#"{"code":19024,"msg":"Key Words Not Found"}"#,
                Some("19024: Key Words Not Found"),
            ),
            (Dingtalk, 200, r#"{"errcode":0,"errmsg":"ok"}"#, None),
            (
                Dingtalk,
                200,
                "<html>Sign in",
                Some("200 OK: <html>Sign in"),
            ),
            (
                Wecom,
                200,
                r#"{"errcode":45009,"errmsg":"too often\u001b"}"#,
                Some("45009: too often\\u{1b}"),
            ),
            (Json, 204, "", None),
            (Json, 302, "", Some("302 Found")),
        ];
        for (format, status, body, ending) in cases {
            let refusal = answer(status, body).refusal(format);
            let is_right = match (&refusal, ending) {
                (Some(why), Some(ending)) => why.ends_with(ending),
                (why, ending) => why.is_none() && ending.is_none(),
            };
            assert!(is_right, "{format:?} {body}: {refusal:?}");
        }
    }

    #[test]
    fn the_pause_is_in_seconds_or_until_a_date() {
        let now = "2027-01-01T00:00:00Z".parse().unwrap();
        let cases = [
            (Some("30"), "", Some(30.0)),
            (Some("0.5"), "", Some(0.5)),
            (Some("Fri, 01 Jan 2027 00:02:00 GMT"), "", Some(120.0)),
            (Some("Thu, 31 Dec 2026 00:00:00 GMT"), "", None),
            (Some("1e30"), "", Some(86_400.0)),
            (Some("soon"), "", None),
            (None, r#"{"retry_after":2.5}"#, Some(2.5)),
        ];
        for (header, body, seconds) in cases {
            let answer = Answer {
                retry_after: header.map(String::from),
                ..answer(429, body)
            };
            assert_eq!(
                answer.pause(now).map(|it| it.as_secs_f64()),
                seconds,
                "{header:?}"
            );
        }
    }

    #[test]
    fn a_long_line_fits_the_limit_and_keeps_its_code_span_closed() {
        let line = format!("It fails. `{}`", "错".repeat(1_000));
        let sent = body(Wecom, &line).unwrap();
        let text = sent["text"]["content"].as_str().unwrap();
        assert!((2_040..=2_048).contains(&text.len()) && text.ends_with("错…`"));
        assert_eq!(body(Feishu, &line).unwrap()["content"]["text"], line);
    }
}
