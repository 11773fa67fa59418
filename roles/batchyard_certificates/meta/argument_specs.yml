---
argument_specs:
  main:
    short_description: Gives each of a host's daemons a key and a certificate
    options:
      batchyard_certificates_days:
        type: float
        description: A new certificate's life. Daemons renew theirs when a third is left.
        default: 90
      batchyard_certificates_replace:
        type: bool
        description: Make new keys even where the old ones are sound.
        default: false
      batchyard_certificates_authority_step:
        type: str
        description: A step of replacing the authorities. The rotate_authority playbook sets this.
        default: ""
        choices:
          - ""
          - announce
          - adopt
          - forget
