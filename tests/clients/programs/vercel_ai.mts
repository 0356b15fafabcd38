import { createAnthropic } from "@ai-sdk/anthropic";
import { Output, generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const plugboard = createAnthropic({ baseURL: "http://127.0.0.1:4010/v1", apiKey: process.env.PLUGBOARD_KEY });
const request = { model: plugboard(process.argv[2]), prompt: "How is the weather?", maxOutputTokens: 200 };

const weather = tool({
  description: "The weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `sunny in ${city}`,
});
let streamed = "";
for await (const text of streamText({ ...request, tools: { weather }, stopWhen: stepCountIs(3) }).textStream) {
  streamed += text;
}

const output = Output.object({ schema: z.object({ city: z.string(), degrees: z.number() }) });
const structured = [];
for (const structuredOutputMode of ["jsonTool", "outputFormat"]) {
  const providerOptions = { anthropic: { structuredOutputMode } };
  structured.push((await generateText({ ...request, output, providerOptions })).output);
}

console.log(JSON.stringify({ streamed, structured }));
