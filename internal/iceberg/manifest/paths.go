package manifest

// WalkPaths calls yield with each live file of the manifest m, whose bytes are data, and decodes nothing else.
// The path lasts only until yield returns.
func WalkPaths(data []byte, m *Manifest, yield func(content Content, path []byte, size int64)) error {
	f, err := openContainer(data)
	if err != nil {
		return err
	}
	if err := require(f.schema, idStatus, idFile); err != nil {
		return err
	}
	var count, live int64
	err = f.records(func(c *cursor) error {
		var (
			status  Status
			content Content
			path    []byte
			size    int64
		)
		for _, field := range f.schema.fields {
			switch n := c.resolve(field.node); {
			case n == nil:
			case field.id == idStatus:
				status = Status(c.codeOf(n, int64(Deleted)))
			case field.id == idFile:
				content, path, size = c.filePath(n)
			default:
				c.skip(n)
			}
		}
		if c.bad || len(path) == 0 {
			return errCorrupt
		}
		if count++; status != Deleted {
			live++
			yield(content, path, size)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.checkWhole(len(data), count, live)
}

func (c *cursor) filePath(record *node) (content Content, path []byte, size int64) {
	c.is(record, avroRecord)
	for _, field := range record.fields {
		switch n := c.resolve(field.node); {
		case n == nil:
		case field.id == idContent:
			content = Content(c.codeOf(n, int64(EqualityDeletes)))
		case field.id == idPath:
			path = c.bytesOf(n)
		case field.id == idSize:
			size = c.longOf(n)
		default:
			c.skip(n)
		}
	}
	return content, path, size
}
