import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  NoSuchKey,
  NotFound,
  paginateListObjectsV2,
  PutObjectCommand,
  S3Client,
  type S3ClientConfig,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import { createHash } from 'node:crypto';
import type { Readable } from 'node:stream';
import type { Settings } from '../../model/settings';
import { endpointOf, isLoopback } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';
import type { ObjectStore, StoredObject } from './object-store';
import { explainS3Error, statusOf, type S3Right } from './s3-errors';

const PRESIGNED_SECONDS = 300;

export type S3Options = Settings['s3'] & { bucket: string; secretAccessKey?: string };

export class S3Store implements ObjectStore {
  readonly location: string;
  private readonly client: S3Client;
  /** A signature covers the host name, so URLs for sites are signed for the address that sites use. */
  private readonly signer: S3Client | undefined;
  private readonly bucket: string;
  private readonly prefix: string;

  constructor(options: S3Options) {
    // We support Node 20, and its operators can do nothing about the SDK's notice.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
    this.bucket = options.bucket;
    this.prefix = options.prefix?.replace(/^\/+/, '').replace(/\/*$/, '/').replace(/^\/$/, '') ?? '';
    this.location = `s3://${this.bucket}/${this.prefix}${options.endpoint ? ` at ${options.endpoint}` : ''}`;
    this.client = new S3Client(configurationFor(options, options.endpoint));
    addChecksums(this.client);

    const siteEndpoint = options.siteEndpoint ?? options.endpoint;
    const onlyHere = siteEndpoint !== undefined && isLoopback(endpointOf(new URL(siteEndpoint)).host);
    if (options.presign && !onlyHere) this.signer = new S3Client(configurationFor(options, siteEndpoint));
  }

  async open(key: string, first = 0, last?: number): Promise<StoredObject | undefined> {
    const Range = first > 0 || last !== undefined ? `bytes=${first}-${last ?? ''}` : undefined;
    try {
      const reply = await this.client.send(new GetObjectCommand({ ...this.at(key), Range }));
      return {
        content: reply.Body as Readable,
        size: Number(reply.ContentRange?.split('/')[1] ?? reply.ContentLength),
        version: reply.ETag,
      };
    } catch (error) {
      if (error instanceof NoSuchKey) return undefined;
      throw explainS3Error(error, this.location, 's3:GetObject');
    }
  }

  async writtenAt(key: string): Promise<Date | undefined> {
    try {
      return (await this.client.send(new HeadObjectCommand(this.at(key)))).LastModified;
    } catch (error) {
      if (error instanceof NotFound) return undefined;
      // The answer to a HEAD has no body, so only a GET gives the reason for a refusal.
      if ((statusOf(error) ?? 500) < 500) (await this.open(key, 0, 0))?.content.destroy();
      throw explainS3Error(error, this.location, 's3:GetObject');
    }
  }

  async write(key: string, content: Buffer | Readable, digest?: string): Promise<void> {
    const params = { ...this.at(key), Body: content };
    const upload = Buffer.isBuffer(content)
      ? this.client.send(withDigest(new PutObjectCommand(params), digest))
      : new Upload({ client: this.client, params }).done();
    await upload.catch(this.needing('s3:PutObject'));
  }

  async delete(key: string): Promise<void> {
    await this.client.send(new DeleteObjectCommand(this.at(key))).catch(this.needing('s3:DeleteObject'));
  }

  async list(prefix: string): Promise<string[]> {
    return [...(await this.versions(prefix)).keys()].sort();
  }

  async versions(prefix: string): Promise<Map<string, string>> {
    const versions = new Map<string, string>();
    const pages = paginateListObjectsV2(
      { client: this.client },
      { Bucket: this.bucket, Prefix: this.prefix + prefix },
    );
    try {
      for await (const { Contents = [] } of pages) {
        for (const { Key = '', ETag, LastModified } of Contents)
          versions.set(Key.slice(this.prefix.length), ETag ?? String(LastModified?.getTime()));
      }
    } catch (error) {
      throw explainS3Error(error, this.location, 's3:ListBucket');
    }
    return versions;
  }

  async presign(key: string): Promise<string | undefined> {
    if (!this.signer) return undefined;
    return getSignedUrl(this.signer, new GetObjectCommand(this.at(key)), { expiresIn: PRESIGNED_SECONDS });
  }

  private at(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.bucket, Key: this.prefix + key };
  }

  private needing(right: S3Right): (error: unknown) => never {
    return (error) => {
      throw explainS3Error(error, this.location, right);
    };
  }
}

/** A bucket with Object Lock refuses a write that has no checksum. MD5 is the one that every S3 server knows. */
function addChecksums(client: S3Client): void {
  client.middlewareStack.add(
    (next) => (call) => {
      const { Body } = call.input as { Body?: unknown };
      if (!(Body instanceof Uint8Array)) return next(call);
      return next({
        ...call,
        input: { ...call.input, ContentMD5: createHash('md5').update(Body).digest('base64') },
      });
    },
    { step: 'initialize' },
  );
}

/** Supplies a known digest in the header that the SDK's signer reads, which saves it from hashing the body again. */
function withDigest(command: PutObjectCommand, digest: string | undefined): PutObjectCommand {
  if (digest === undefined) return command;
  command.middlewareStack.add(
    (next) => (call) => {
      (call.request as { headers: Record<string, string> }).headers['x-amz-content-sha256'] = digest;
      return next(call);
    },
    { step: 'build' },
  );
  return command;
}

function configurationFor(
  { region, accessKeyId, secretAccessKey }: S3Options,
  endpoint?: string,
): S3ClientConfig {
  return {
    region: [region, process.env.AWS_REGION, process.env.AWS_DEFAULT_REGION].find(Boolean) ?? 'us-east-1',
    endpoint,
    forcePathStyle: endpoint !== undefined,
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined,
    // Many S3 servers do not know the SDK's newer checksums. We check digests ourselves.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    // A slow site holds a connection for as long as its image takes, and must not starve record reads.
    requestHandler: {
      connectionTimeout: 5 * SECOND,
      socketTimeout: 120 * SECOND,
      httpAgent: { maxSockets: Infinity },
      httpsAgent: { maxSockets: Infinity },
    },
  };
}
