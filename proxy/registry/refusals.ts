/** The ways in which a request for a part of an image can be refused, each with the specification's code. */
export class RegistryError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** The registry does not accept a login, or wants one. Many say the same of a repository that does not exist. */
export class Denied extends RegistryError {
  constructor(message: string) {
    super(401, 'UNAUTHORIZED', message);
  }
}

export class NotFound extends RegistryError {
  constructor(code: 'NAME_UNKNOWN' | 'MANIFEST_UNKNOWN' | 'BLOB_UNKNOWN', message: string) {
    super(404, code, message);
  }
}
