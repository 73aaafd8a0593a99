// A certified OpenID provider on loopback, and a person at a browser.
// It prints its issuer, and takes orders as POSTs under /control/.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const [modules, chromium] = process.argv.slice(2);
const load = (name) => import(createRequire(`${modules}/`).resolve(name));
const { default: Provider } = await load("oidc-provider");
const { default: puppeteer } = await load("puppeteer-core");

const device = "urn:ietf:params:oauth:grant-type:device_code";
const state = { key: newKey(), relay: "https://relay.invalid/oidc/callback", idToken: "" };

function newKey() {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  return { ...privateKey.export({ format: "jwk" }), kid: randomUUID(), use: "sig" };
}

// A resource is urn:test:FORMAT:AUDIENCE:SECONDS.
function resourceServer(_context, resource) {
  const [, , accessTokenFormat, audience, seconds] = resource.split(":");
  return { scope: "tenon", audience, accessTokenFormat, accessTokenTTL: Number(seconds) };
}

function handlerFor(issuer) {
  const person = { grant_types: ["authorization_code", device], response_types: ["code"] };
  const provider = new Provider(issuer, {
    clients: [
      { ...person, client_id: "cli", application_type: "native", token_endpoint_auth_method: "none", redirect_uris: ["http://127.0.0.1/callback"] },
      { ...person, client_id: "tenond", client_secret: "the service's secret", redirect_uris: [state.relay] },
      { client_id: "robot", client_secret: "the robot's secret", grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
    ],
    jwks: { keys: [state.key] },
    cookies: { keys: ["test"] },
    extraTokenClaims: (_context, token) => (token.accountId ? { groups: ["dev"] } : undefined),
    features: {
      clientCredentials: { enabled: true },
      deviceFlow: { enabled: true },
      introspection: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: { enabled: true, getResourceServerInfo: resourceServer },
    },
  });
  provider.on("grant.success", (context) => (state.idToken = context.body.id_token ?? state.idToken));
  provider.on("server_error", (_context, error) => console.error(error));
  return provider.callback();
}

let browser;

// logIn goes through the provider's pages as ada, and returns what the last
// page shows, with what another page of listenAt's origin was told.
async function logIn({ url, listenAt }) {
  browser ??= puppeteer.launch({
    executablePath: chromium,
    acceptInsecureCerts: true,
    timeout: 120_000,
    // The provider's pages ask for a web font. No name resolves, so nothing leaves the machine.
    args: ["--no-sandbox", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const profile = await (await browser).createBrowserContext();
  const open = async (address) => {
    const page = await profile.newPage();
    page.setDefaultTimeout(120_000);
    await page.goto(address);
    return page;
  };
  const listener = listenAt && (await open(listenAt));
  await listener?.evaluate(() => {
    globalThis.channel = new BroadcastChannel("tenon-login");
    globalThis.heard = new Promise((resolve) => (globalThis.channel.onmessage = (event) => resolve(event.data)));
  });
  const page = await open(url);
  const press = async (selector) => {
    const button = await page.waitForSelector(selector);
    await Promise.all([page.waitForNavigation(), button.evaluate((element) => element.click())]);
  };
  if (url.includes("user_code=")) await press('button[form="op.deviceConfirmForm"][autofocus]');
  await page.type("[name=login]", "ada");
  await page.type("[name=password]", "any");
  await press("button[type=submit]");
  await press("button[type=submit]");
  const shown = await page.evaluate(() => document.querySelector("#token")?.value ?? document.body.innerText);
  const heard = await listener?.evaluate(() => globalThis.heard);
  await profile.close();
  return { shown, heard: heard?.token };
}

async function serve() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;
  let handle = handlerFor(issuer);
  const orders = {
    "/control/login": logIn,
    "/control/id-token": () => ({ shown: state.idToken }),
    "/control/rotate": () => void ((state.key = newKey()), (handle = handlerFor(issuer))),
    "/control/relay": ({ url }) => void ((state.relay = url), (handle = handlerFor(issuer))),
    "/control/twin": async () => ({ shown: await serve() }), // another issuer, with the same key
  };
  server.on("request", async (request, response) => {
    const order = orders[request.url];
    if (!order) return handle(request, response);
    try {
      response.end(JSON.stringify((await order(JSON.parse(await text(request)))) ?? {}));
    } catch (error) {
      response.end(JSON.stringify({ error: error.stack }));
    }
  });
  return issuer;
}

console.log(`issuer ${await serve()}`);
await text(process.stdin);
await (await browser)?.close();
process.exit(0);
