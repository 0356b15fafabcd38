import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { zodOutputFormat } from "@anthropic-ai/sdk/helpers/zod";
import { z } from "zod";

const client = new Anthropic({ baseURL: "http://127.0.0.1:4010", apiKey: process.env.PLUGBOARD_KEY });
const request = {
  model: process.argv[2],
  max_tokens: 200,
  messages: [{ role: "user" as const, content: "How is the weather?" }],
};

const weather = betaZodTool({
  name: "weather",
  description: "The weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  run: ({ city }) => `sunny in ${city}`,
});
let streamed = "";
for await (const stream of client.beta.messages.toolRunner({ ...request, tools: [weather], stream: true })) {
  await stream.on("text", (text) => (streamed += text)).done();
}

const format = zodOutputFormat(z.object({ city: z.string(), degrees: z.number() }));
const parsed = await client.messages.parse({ ...request, output_config: { format } });

console.log(JSON.stringify({ streamed, structured: [parsed.parsed_output] }));
