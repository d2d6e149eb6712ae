// Serves `oidc-provider` with a plain sign-in form. A second port lets a test change its settings.
// Usage: node provider.js ISSUER CONTROL_PORT

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { createMemoryAdapter } from "./node_modules/oidc-provider/lib/adapters/memory_adapter.js";

const issuer = new URL(process.argv[2]);
const cookieKeys = [randomUUID()];
const DAY = 24 * 3600;

/** A POST to the control port replaces the settings that it names. */
const settings = {
  clients: [],
  /** The claims of each account, by the name that is typed into the form. */
  accounts: {},
  /** A new ID makes a new signing key, and withdraws the old one. */
  key: "first",
  is_away: false,
  gives_refresh_tokens: true,
  /** Otherwise names and groups are only at the userinfo endpoint, as the standard has it. */
  has_claims_in_id_token: false,
};
const keys = {};
/** Sessions and tokens outlast a change of the settings, which makes a new provider. */
const adapter = createMemoryAdapter(0);
let provider;

function build() {
  keys[settings.key] ??= generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  provider = new Provider(issuer.origin, {
    adapter,
    clients: settings.clients,
    jwks: { keys: [{ ...keys[settings.key], kid: settings.key }] },
    cookies: { keys: cookieKeys },
    claims: { profile: ["preferred_username"], email: ["email", "email_verified"], groups: ["groups"] },
    conformIdTokenClaims: !settings.has_claims_in_id_token,
    pkce: { required: () => true },
    issueRefreshToken: () => settings.gives_refresh_tokens,
    // Using a refresh token twice then ends the grant, which shows two masters that race.
    rotateRefreshToken: true,
    ttl: { AccessToken: 600, IdToken: 600, Interaction: 600, Grant: DAY, RefreshToken: DAY, Session: DAY },
    findAccount: (_, id) =>
      settings.accounts[id] && { accountId: id, claims: () => ({ sub: id, ...settings.accounts[id] }) },
    // The library's own pages load a font from another host.
    renderError: (context, out) => {
      context.body = JSON.stringify(out);
    },
    features: {
      devInteractions: { enabled: false },
      rpInitiatedLogout: {
        logoutSource: (context, form) => {
          context.body = `<!doctype html>${form}<button form="op.logoutForm" name="logout" value="yes">Sign out here too</button>`;
        },
      },
    },
  });
  provider.on("server_error", (_, error) => console.error(error));
}

async function interact(request, response) {
  const { params, session } = await provider.interactionDetails(request, response);
  const fields = new URLSearchParams(await text(request));
  const accountId = fields.get("account") ?? session?.accountId;
  if (fields.has("deny")) {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  if (!settings.accounts[accountId]) {
    response.setHeader("content-type", "text/html");
    return response.end(`<!doctype html><title>Test provider</title><form method="post">
      <label>Account <input name="account" autofocus></label><button>Continue</button><button name="deny">Deny</button></form>`);
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

build();
createServer((request, response) => {
  if (settings.is_away) {
    request.socket.destroy();
  } else if (request.url.startsWith("/interaction/")) {
    interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
  } else {
    provider.callback()(request, response);
  }
}).listen(Number(issuer.port), issuer.hostname);

createServer(async (request, response) => {
  Object.assign(settings, await json(request));
  build();
  response.end();
}).listen(Number(process.argv[3]), "127.0.0.1");
