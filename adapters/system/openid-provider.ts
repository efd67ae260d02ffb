/** An OpenID Connect provider, by the authorization code flow with PKCE, a state and a nonce. */
import * as client from 'openid-client';
import { Agent, fetch } from 'undici';
import { BeachheadError, invalid, messageOf } from '../../model/errors';
import { groupsIn, OIDC_PATH, type Claims, type OidcSettings } from '../../model/fleet/single-sign-on';
import { describeLinkFailure } from '../../model/sites/link-failures';
import { readCaBundle } from '../pki/user-supplied';
import { readNamedFile, readNamedText } from './files';

/** What ties the provider's answer to the browser that began the sign-in. */
export interface Checks {
  state: string;
  nonce: string;
  verifier: string;
}

export class OpenIdProvider {
  private constructor(
    readonly settings: OidcSettings,
    /** Where browsers reach this server. */
    readonly ownUrl: string,
    private readonly login: { issuer: string; clientId: string; secret?: string },
    private readonly dispatcher: Agent,
  ) {}

  /** It does not call the provider, so a server starts while that is away. */
  static async from(settings: OidcSettings, apiUrl: string): Promise<OpenIdProvider | undefined> {
    const { issuer, clientId, clientSecretFile, caFile, url = apiUrl } = settings;
    if (issuer === undefined || clientId === undefined) return undefined;
    const secret =
      clientSecretFile && (await readNamedText('oidc.clientSecretFile', clientSecretFile)).trim();
    if (secret === '') throw invalid(`oidc.clientSecretFile: ${clientSecretFile ?? ''} is empty`);
    const ca = caFile && readCaBundle('oidc.caFile', await readNamedFile('oidc.caFile', caFile));
    return new OpenIdProvider(settings, url, { issuer, clientId, secret }, new Agent({ connect: { ca } }));
  }

  async begin(): Promise<{ url: URL; checks: Checks }> {
    const configuration = await this.discover();
    const checks = {
      state: client.randomState(),
      nonce: client.randomNonce(),
      verifier: client.randomPKCECodeVerifier(),
    };
    // Some providers send groups only for this scope, and others refuse a scope that they do not know.
    const groups = configuration.serverMetadata().scopes_supported?.includes('groups') ? ' groups' : '';
    const url = client.buildAuthorizationUrl(configuration, {
      redirect_uri: this.callback,
      scope: [...new Set(`openid ${this.settings.scopes ?? `email profile${groups}`}`.split(/[\s,]+/))].join(
        ' ',
      ),
      state: checks.state,
      nonce: checks.nonce,
      code_challenge: await client.calculatePKCECodeChallenge(checks.verifier),
      code_challenge_method: 'S256',
    });
    return { url, checks };
  }

  /** `query` is what the browser has brought back. */
  async finish(query: string, { state, nonce, verifier }: Checks): Promise<Claims> {
    const configuration = await this.discover();
    try {
      const tokens = await client.authorizationCodeGrant(configuration, new URL(this.callback + query), {
        expectedState: state,
        expectedNonce: nonce,
        pkceCodeVerifier: verifier,
      });
      const claims: Claims = { ...tokens.claims() };
      // A provider may keep these out of the ID token.
      const isWhole = 'email' in claims && groupsIn(claims, this.settings.groupsClaim) !== undefined;
      if (isWhole || !configuration.serverMetadata().userinfo_endpoint) return claims;
      return {
        ...(await client.fetchUserInfo(configuration, tokens.access_token, String(claims.sub))),
        ...claims,
      };
    } catch (error) {
      throw this.failure(error);
    }
  }

  private get callback(): string {
    return `${this.ownUrl}${OIDC_PATH}/callback`;
  }

  /** Each sign-in asks anew, so none depends on what the provider published when the server started. */
  private async discover(): Promise<client.Configuration> {
    const { issuer, clientId, secret } = this.login;
    const { dispatcher } = this;
    const withSecret =
      this.settings.clientAuth === 'post' ? client.ClientSecretPost : client.ClientSecretBasic;
    const authenticate = secret === undefined ? client.None() : withSecret(secret);
    return client
      .discovery(new URL(issuer), clientId, undefined, authenticate, {
        // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- the library takes undici's Response too
        [client.customFetch]: (url, options) => fetch(url, { ...options, dispatcher }),
        // eslint-disable-next-line @typescript-eslint/no-deprecated -- the settings allow plain HTTP only on loopback
        execute: issuer.startsWith('http:') ? [client.allowInsecureRequests] : [],
      })
      .catch((error: unknown) => {
        throw this.failure(error);
      });
  }

  private failure(error: unknown): BeachheadError {
    const provider = `The provider ${this.login.issuer}`;
    const answer = error instanceof client.ResponseBodyError ? error : undefined;
    if (error instanceof client.WWWAuthenticateChallengeError || answer?.error === 'invalid_client')
      return new BeachheadError(
        'Misconfigured',
        `${provider} refused this server. Check oidc.clientId, oidc.clientSecretFile and oidc.clientAuth.`,
      );
    const refusal = error instanceof client.AuthorizationResponseError ? error : answer;
    if (refusal)
      return new BeachheadError(
        'Refused',
        `${provider} refused the sign-in (${refusal.error_description ?? refusal.error}).`,
      );
    const { cause = error } = error as Error;
    if (!(error instanceof client.ClientError) || error.code === 'OAUTH_TIMEOUT')
      return new BeachheadError('Unavailable', describeLinkFailure(provider, cause));
    const detail = messageOf(cause instanceof Error ? cause : error);
    return new BeachheadError(
      'Misconfigured',
      `${provider} gave an answer that cannot be used (${detail}). Check oidc.issuer.`,
    );
  }
}
