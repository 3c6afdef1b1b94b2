// The official SDKs, pointed at a host. They never retry, so a test sees each failure.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

export const anthropicOf = (host) =>
  new Anthropic({ baseURL: host.url, apiKey: host.token, authToken: null, maxRetries: 0 });
export const openaiOf = (host) => new OpenAI({ baseURL: `${host.url}/v1`, apiKey: host.token, maxRetries: 0 });
