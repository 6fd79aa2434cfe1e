//! The chat service behind a webhook.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// Whose body a webhook gets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WebhookFormat {
    Slack,
    Discord,
    Teams,
    GoogleChat,
    #[serde(alias = "lark")]
    Feishu,
    Dingtalk,
    Wecom,
    /// All of the message's fields.
    Json,
}

const DOMAINS: [(&str, WebhookFormat); 14] = [
    ("hooks.slack.com", WebhookFormat::Slack),
    ("hooks.slack-gov.com", WebhookFormat::Slack),
    ("discord.com", WebhookFormat::Discord),
    ("discordapp.com", WebhookFormat::Discord),
    ("webhook.office.com", WebhookFormat::Teams),
    ("outlook.office.com", WebhookFormat::Teams),
    ("logic.azure.com", WebhookFormat::Teams),
    ("api.powerplatform.com", WebhookFormat::Teams),
    ("chat.googleapis.com", WebhookFormat::GoogleChat),
    ("open.feishu.cn", WebhookFormat::Feishu),
    ("open.larksuite.com", WebhookFormat::Feishu),
    ("oapi.dingtalk.com", WebhookFormat::Dingtalk),
    ("oapi.dingtalk.io", WebhookFormat::Dingtalk),
    ("qyapi.weixin.qq.com", WebhookFormat::Wecom),
];

impl WebhookFormat {
    pub fn of_address(url: &Url) -> Self {
        let host = format!(".{}", url.host_str().unwrap_or_default());
        let mut domains = DOMAINS.into_iter();
        let known = domains.find(|(domain, _)| host.ends_with(&format!(".{domain}")));
        match known.map(|(_, format)| format) {
            // Discord takes Slack's body at this address.
            Some(Self::Discord) if url.path().ends_with("/slack") => Self::Slack,
            // Slack's workflows read the fields that their author has named.
            Some(Self::Slack) if !url.path().starts_with("/services/") => Self::Json,
            other => other.unwrap_or(Self::Json),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::WebhookFormat::*;
    use super::*;

    #[test]
    fn a_service_is_known_by_its_address() {
        let cases = [
            ("hooks.slack.com/services/T/B/x", Slack),
            ("hooks.slack.com/triggers/T/1/x", Json),
            ("ptb.discord.com/api/webhooks/1/x", Discord),
            ("discord.com/api/webhooks/1/x/slack", Slack),
            ("prod-1.westus.logic.azure.com:443/workflows/x", Teams),
            (
                "a.1.environment.api.powerplatform.com/powerautomate/x",
                Teams,
            ),
            ("chat.googleapis.com/v1/spaces/x/messages?key=k", GoogleChat),
            ("open.larksuite.com/open-apis/bot/v2/hook/x", Feishu),
            ("OAPI.dingtalk.com/robot/send?access_token=x", Dingtalk),
            ("qyapi.weixin.qq.com/cgi-bin/webhook/send?key=x", Wecom),
            ("notdiscord.com/x", Json),
            ("discord.com.example/x", Json),
        ];
        for (address, format) in cases {
            let url = format!("https://{address}").parse().unwrap();
            assert_eq!(WebhookFormat::of_address(&url), format, "{address}");
        }
    }
}
